//! A word and the text around it, which is what every reader starts from.

/// A run of letters, digits and underscores, together with the text that contains it.
#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub(super) text: &'a [u8],
    pub(super) start: usize,
    pub(super) end: usize,
    /// Where the word's context starts. An escape sequence or an earlier finding ends here.
    pub(super) context_start: usize,
}

impl<'a> Word<'a> {
    pub(super) fn bytes(&self) -> &'a [u8] {
        &self.text[self.start..self.end]
    }

    pub(super) fn before(&self) -> &'a [u8] {
        &self.text[self.context_start..self.start]
    }

    pub(super) fn after(&self) -> &'a [u8] {
        &self.text[self.end..]
    }

    /// The word and the rest of the text after it.
    pub(super) fn with_rest(&self) -> &'a [u8] {
        &self.text[self.start..]
    }
}
