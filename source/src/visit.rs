//! Walks a syntax tree.

/// Calls `enter` for each node of a tree in source order, with the node's depth and field name. If `enter` returns
/// false, the node's children are skipped. The walk is not recursive, so any depth is safe.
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
