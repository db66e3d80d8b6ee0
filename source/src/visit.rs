//! Walks a syntax tree.

/// Calls `enter` for the nodes of a tree in the order of the text, with the node's depth and the name of its field.
/// The children of a node are skipped if it returns false. It does not recurse, so any depth is safe.
pub fn visit<'t>(
    tree: &'t tree_sitter::Tree,
    mut enter: impl FnMut(tree_sitter::Node<'t>, usize, Option<&str>) -> bool,
) {
    let (mut cursor, mut depth) = (tree.walk(), 0);
    loop {
        if enter(cursor.node(), depth, cursor.field_name()) && cursor.goto_first_child() {
            depth += 1;
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
            depth -= 1;
        }
    }
}
