//! Lists the definitions, conditions, loops and references of a syntax tree.

use std::hash::{DefaultHasher, Hasher};

use bstr::ByteSlice;
use tree_sitter::{Node, Tree};

use crate::{Construct, Language};

/// Definitions that are nested deeper count as part of the one around them.
const MAX_SCOPES: usize = 32;
/// How much of a condition or a name is read.
const MAX_PART_BYTES: usize = 1024;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Item {
    pub(super) construct: Construct,
    pub(super) scope: String,
    pub(super) name: String,
    /// Of a definition's tokens, without the definitions inside it.
    content: u64,
}

pub(super) struct Outline {
    pub(super) items: Vec<Item>,
    /// Of the whole tree but its comments, if it has no error.
    pub(super) shape: Option<u64>,
}

/// A definition that is being read.
struct Open {
    node: usize,
    item: Item,
    /// Where its tokens start.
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
    /// What stays the same when the item is changed. A reference can only come or go.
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

/// Hashes are only compared within one call, and are never stored.
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

impl Walk<'_> {
    /// Says whether to go on to its children.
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
            // A comma that comes with a new key is no change to the key around both.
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
        // Where a block ends, Python has no token.
        if node.kind() == "block" {
            self.tokens.push(b';');
        }
        if let Some(Open { item, start, .. }) = self.open.pop_if(|open| open.node == node.id()) {
            self.scope.clone_from(&item.scope);
            self.items.push(Item { content: hash(&self.tokens[start..]), ..item });
            self.tokens.truncate(start);
        }
    }

    /// The text of some bytes, on one line.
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
