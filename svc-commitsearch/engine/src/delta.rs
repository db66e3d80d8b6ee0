//! Delta debugging, after Zeller and Hildebrandt, "Simplifying and Isolating Failure-Inducing Input" (2002).

/// Removes smaller and smaller chunks of `items`, as long as the rest still fails. `fails` returns `None` to stop
/// early.
///
/// Returns the remaining items, and whether each of them is known to be needed. The empty set is assumed to pass.
pub fn minimize<E>(
    mut items: Vec<usize>,
    mut fails: impl FnMut(&[usize]) -> Result<Option<bool>, E>,
) -> Result<(Vec<usize>, bool), E> {
    let mut size = items.len().div_ceil(2);
    while items.len() > 1 {
        let (mut start, count) = (0, items.len());
        while start < items.len() && size < items.len() {
            let rest = [&items[..start], &items[items.len().min(start + size)..]].concat();
            match fails(&rest)? {
                None => return Ok((items, false)),
                Some(true) => items = rest,
                Some(false) => start += size,
            }
        }
        // An item may have been needed only by an item that was removed later, so single items are tried again.
        if size == 1 && items.len() == count {
            break;
        }
        size = size.min(items.len()).div_ceil(2);
    }
    Ok((items, true))
}
