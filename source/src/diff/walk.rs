//! Lists the definitions, conditions, loops and references of a syntax tree.

use std::hash::{DefaultHasher, Hasher};

use bstr::ByteSlice;
use tree_sitter::{Node, Tree};

use crate::{Construct, Language};

/// The maximum nesting of definitions. A deeper definition counts as part of the enclosing one.
const MAX_SCOPES: usize = 32;
/// The maximum length of a condition or a name.
const MAX_PART_BYTES: usize = 1024;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Item {
    pub(super) construct: Construct,
    pub(super) scope: String,
    pub(super) name: String,
    /// A hash of a definition's tokens, excluding nested definitions.
    content: u64,
}

pub(super) struct Outline {
    pub(super) items: Vec<Item>,
    /// A hash of the whole tree without comments. `None` if the tree has an error.
    pub(super) shape: Option<u64>,
}

/// A definition that is being read.
struct Open {
    node: usize,
    item: Item,
    /// The offset in `Walk::tokens` at which its tokens start.
    start: usize,
}

struct Walk<'a> {
    language: Language,
    text: &'a [u8],
    items: Vec<Item>,
    open: Vec<Open>,
    scope: String,
    tokens: Vec<u8>,
    shape: Vec<u8>,
}

impl Item {
    /// Returns the key that identifies an item across a change. A reference can only be added or removed, never
    /// changed.
    pub(super) fn identity(&self) -> (Construct, &str, &str) {
        let is_named = !matches!(self.construct, Construct::Condition | Construct::Loop);
        (self.construct, &self.scope, if is_named { &self.name } else { "" })
    }
}

pub(super) fn read(language: Language, tree: &Tree, text: &[u8]) -> Outline {
    let (items, open, scope, tokens, shape) = Default::default();
    let mut walk = Walk { language, text, items, open, scope, tokens, shape };
    let mut cursor = tree.walk();
    loop {
        if walk.enter(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        loop {
            walk.leave(cursor.node());
            if cursor.goto_next_sibling() {
                break;
            }
            if !cursor.goto_parent() {
                let shape = (!tree.root_node().has_error()).then(|| hash(&walk.shape));
                return Outline { items: walk.items, shape };
            }
        }
    }
}

/// Hashes bytes. The hashes are compared only within one call and are never stored, so the algorithm need not be
/// stable.
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

impl Walk<'_> {
    /// Processes a node, and returns whether to visit its children.
    fn enter(&mut self, node: Node) -> bool {
        let kind = node.kind();
        if kind.contains("comment") {
            return false;
        }
        if node.child_count() == 0 || kind.contains("string") || kind.contains("scalar") {
            let token = self.text[node.byte_range()].iter().filter(|&&byte| byte != b'\r').chain(b" ");
            if self.language.has_keys() {
                self.shape.extend(token.clone());
            }
            // The comma that is added with a new key must not count as a change to the enclosing key.
            if node.is_named() || !self.language.has_keys() {
                self.tokens.extend(token);
            }
            return false;
        }
        self.shape.push(b'(');
        let Some((construct, part)) = self.language.construct_of(node) else { return true };
        let name = match construct {
            Construct::Loop => {
                let sides = [node.start_byte()..part.start_byte(), part.end_byte()..node.end_byte()];
                self.words(sides).trim_end_matches([':', ';', ' ']).to_owned()
            }
            Construct::Key => self.words([part.byte_range()]).trim_matches(['"', '\'']).to_owned(),
            _ => self.words([part.byte_range()]),
        };
        let item = Item { construct, scope: self.scope.clone(), name, content: 0 };
        if !construct.is_definition() {
            self.items.push(item);
        } else if self.open.len() < MAX_SCOPES {
            self.scope = if self.open.is_empty() {
                item.name.clone()
            } else {
                format!("{}.{}", item.scope, item.name)
            };
            self.open.push(Open { node: node.id(), item, start: self.tokens.len() });
        }
        true
    }

    fn leave(&mut self, node: Node) {
        if node.child_count() > 0 && !node.is_extra() {
            self.shape.push(b')');
        }
        // Python has no token for the end of a block, so add one.
        if node.kind() == "block" {
            self.tokens.push(b';');
        }
        if let Some(Open { item, start, .. }) = self.open.pop_if(|open| open.node == node.id()) {
            self.scope.clone_from(&item.scope);
            self.items.push(Item { content: hash(&self.tokens[start..]), ..item });
            self.tokens.truncate(start);
        }
    }

    /// Returns the text in some byte ranges as one line.
    fn words<const N: usize>(&self, parts: [std::ops::Range<usize>; N]) -> String {
        let parts = parts.map(|bytes| &self.text[bytes.start..bytes.end.min(bytes.start + MAX_PART_BYTES)]);
        let words: Vec<&[u8]> = parts
            .iter()
            .flat_map(|part| part.split(u8::is_ascii_whitespace))
            .filter(|word| !word.is_empty())
            .collect();
        words.join(&b' ').to_str_lossy().into_owned()
    }
}
