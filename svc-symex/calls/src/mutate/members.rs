//! Edits of structures and of object literals, which hold a call's options in languages without keyword arguments.

use inquest_symex_syntax::ListSpan;

use super::choice::choose_early;
use super::{Editor, fill_template};
use crate::script::{Change, after};

/// One in this many edits gives a member one of the first `SIMPLE_VALUES` common values, which are the simplest.
const SIMPLE_ONE_IN: u8 = 3;
const SIMPLE_VALUES: usize = 3;

impl Editor<'_, '_> {
    /// Adds a field to a structure, or changes the declaration of one of its fields.
    pub(super) fn add_field(&mut self) -> Option<Vec<Change>> {
        let (script, common_values) = (self.script, &self.project.analysis.common_fields);
        let beside = self.pick(script.snippet.statements.iter().filter(|it| it.is_field))?;
        // Only a declaration that begins with the field's name can be replaced. In Java, the name comes last.
        let line = script.at(&beside.bytes).trim();
        let replaces = !line.ends_with(';') && self.one_in(3);
        let own = line.split(' ').next().filter(|_| replaces).unwrap_or(["X", "Y"][self.rng.usize(..2)]);
        let mut field = fill_template(self.rng.choice(common_values)?, own);
        // A Go struct tag often decides which code handles a field.
        field.extend(line.find(" `").filter(|_| replaces || self.rng.bool()).map(|at| &line[at..]));
        let (_, added) = after(beside, &field);
        Some(vec![(if replaces { beside.bytes.start } else { beside.bytes.end }..beside.bytes.end, added)])
    }

    /// Sets a member that the reported code reads in an object literal. A call without such a literal gets one as an
    /// extra argument.
    pub(super) fn set_member(&mut self) -> Option<Vec<Change>> {
        let (script, project) = (self.script, self.project);
        let name = choose_early(&project.analysis.members, 2, self.rng)?;
        let (_, call) = self.call()?;
        let is_braced = |list: &&ListSpan| script.text[..list.inside.start].ends_with('{');
        let is_last_argument =
            |list: &&ListSpan| call.items.last().is_some_and(|it| it.bytes.end == list.inside.end + 1);
        let literal = self.prefer(script.snippet.lists.iter().filter(is_braced), is_last_argument);
        let literal = literal
            .filter(|_| call.items.len() > 2 || !self.one_in(if call.items.len() == 2 { 8 } else { 2 }));
        let at = literal.unwrap_or(call).inside.start;
        let fragment = match project.example_value("", name, self.rng) {
            Some((donor, value)) if !self.one_in(4) => self.adopt(donor, value, at)?,
            _ if self.one_in(SIMPLE_ONE_IN) => {
                self.pick(project.analysis.common_values.iter().take(SIMPLE_VALUES))?.as_str().into()
            }
            _ => self.any_value(at)?,
        };
        let (list, mut member) = (literal.unwrap_or(call), self.dialect.member(name, &fragment.text)?);
        let others =
            list.items.iter().filter(|item| item.key.as_ref().is_none_or(|key| script.at(key) != name));
        let mut items: Vec<String> = others.map(|item| script.at(&item.bytes).to_owned()).collect();
        if literal.is_none() {
            member = format!("{{ {member} }}");
        }
        items.push(member);
        self.with_prerequisites(&fragment.prerequisites, script.with_items(list, &items))
    }
}
