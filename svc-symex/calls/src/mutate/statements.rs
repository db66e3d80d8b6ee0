//! Edits of the sequence of calls.

use inquest_symex_syntax::StatementSpan;

use super::{Editor, Fragment};
use crate::Script;
use crate::analysis::{Signature, Template};
use crate::script::{Change, after, before};

impl<'e> Editor<'e, '_> {
    /// Picks a step after which to insert code, often the last step.
    fn late_step(&mut self) -> Option<&'e StatementSpan> {
        let mut steps = self.script.steps().filter(|step| step.body.is_none() || step.is_definition);
        if self.rng.bool() { steps.next_back() } else { self.pick(steps) }
    }

    /// Copies a statement from another script. A statement from inside a class or function is inserted into one of this
    /// script's classes or functions.
    pub(super) fn insert_donated_statement(&mut self) -> Option<Vec<Change>> {
        let (project, donor) = (self.project, self.any_donor());
        let names_reported = |it: &&StatementSpan| {
            donor
                .calls()
                .any(|(name, list)| it.bytes.contains(&list.inside.start) && project.is_reported(name))
        };
        let donated = self.prefer(&donor.snippet.statements, names_reported)?;
        let beside = match donated.is_in_definition {
            true => self.pick(
                self.script
                    .snippet
                    .statements
                    .iter()
                    .filter(|it| it.is_in_definition && it.is_field == donated.is_field),
            )?,
            false => self.late_step()?,
        };
        let goes_before = self.one_in(3);
        let fragment = self.adopt(
            donor,
            &donated.bytes,
            if goes_before { beside.bytes.start } else { beside.bytes.end },
        )?;
        let change = if goes_before { before(beside, &fragment.text) } else { after(beside, &fragment.text) };
        Some(vec![before(self.script.step_at(beside.bytes.start)?, &fragment.prerequisites), change])
    }

    /// Calls a method of one of the script's variables, or one of the report's functions.
    pub(super) fn insert_call(&mut self) -> Option<Vec<Change>> {
        let (project, step) = (self.project, self.late_step()?);
        let variable = self.pick(self.script.variables_before(step.bytes.end));
        let classes = variable.and_then(|name| self.types.get(name)).map_or(&[][..], Vec::as_slice);
        let fits =
            |it: &&Signature| it.owner.as_ref().map_or(it.reference.is_some(), |it| classes.contains(it));
        let callable = project.analysis.signatures.iter().filter(fits).filter(|it| !it.name.starts_with('_'));
        let signature = match self.rng.bool() {
            true => self.prefer(callable, |it| it.is_reported),
            false => self.pick(callable),
        }?;
        let callee =
            signature.reference.clone().or_else(|| Some(format!("{}.{}", variable?, signature.name)))?;
        let Fragment { prerequisites, text: arguments } = self.arguments_for(signature, step.bytes.end)?;
        let call = if signature.is_property { callee } else { format!("{callee}({arguments})") };
        Some(vec![after(step, &(prerequisites + &signature.usage.replacen("{}", &call, 1)))])
    }

    /// Calls one more method of a builder, inside a chain of calls or at its end.
    pub(super) fn extend_chain(&mut self) -> Option<Vec<Change>> {
        let (project, (name, list)) = (self.project, self.pick(self.script.calls())?);
        let (call, class) = (&list.call.as_ref()?.bytes, project.signature(name, self.rng)?.result.as_ref()?);
        let method = self.pick(project.chaining(class))?;
        let Fragment { prerequisites, text } = self.arguments_for(method, call.start)?;
        let step = self.script.step_at(call.start)?;
        Some(vec![before(step, &prerequisites), (call.end..call.end, format!(".{}({text})", method.name))])
    }

    /// Generates the argument list of a new call at offset `at`.
    fn arguments_for(&mut self, signature: &Signature, at: usize) -> Option<Fragment> {
        let (mut prerequisites, mut arguments) = (String::new(), Vec::new());
        for parameter in signature.parameters.iter().filter(|parameter| parameter.is_required) {
            let slot = parameter.position.map_or(parameter.name.clone(), |position| position.to_string());
            let fragment = self.argument(&signature.name, &slot, Some(parameter), at)?;
            prerequisites += &fragment.prerequisites;
            arguments.push(match parameter.position {
                Some(_) => fragment.text,
                None => self.dialect.keyword_argument(&parameter.name, &fragment.text)?,
            });
        }
        Some(Fragment { prerequisites, text: arguments.join(", ") })
    }

    /// Makes the reported call with this script's variables.
    pub(super) fn insert_template(&mut self) -> Option<Vec<Change>> {
        let (project, step) = (self.project, self.late_step()?);
        let (variables, types) = (self.script.variables_before(step.bytes.end), self.types);
        let has_method = |template: &Template, variable: &str| {
            types.get(variable).is_some_and(|classes| classes.iter().any(|it| template.owners.contains(it)))
        };
        let templates = &project.analysis.templates;
        let template = match templates.iter().find(|it| variables.iter().any(|name| has_method(it, name))) {
            Some(outermost) if !self.one_in(3) => outermost,
            _ => self.rng.choice(templates)?,
        };
        let statement = Script::parse(self.dialect.language(), template.text.clone())?;
        let (mut prerequisites, mut changes) = (String::new(), Vec::new());
        for name in &template.free {
            let new = if template.receiver.as_ref() == Some(name) {
                (*self.prefer(&variables, |it| has_method(template, it))?).to_owned()
            } else if variables.contains(&name.as_str()) && !self.one_in(4) {
                name.clone()
            } else {
                let given = statement.calls().find_map(|(function, list)| {
                    let position = list.items.iter().position(|item| statement.at(&item.value) == name)?;
                    let keyword = list.items[position].key.as_ref().map(|key| statement.at(key).to_owned());
                    Some((function, keyword.unwrap_or(position.to_string())))
                });
                let (function, slot) = given.unwrap_or(("", name.clone()));
                let fragment = self.argument(function, &slot, None, step.bytes.end)?;
                prerequisites += &fragment.prerequisites;
                fragment.text
            };
            let uses = statement.snippet.names.iter().filter(|it| statement.at(it) == name);
            changes.extend(uses.map(|bytes| (bytes.clone(), new.clone())));
        }
        let text = statement.changed(changes).map_or(statement.text, |changed| changed.text);
        Some(vec![after(step, &(prerequisites + &text))])
    }

    pub(super) fn remove_statement(&mut self) -> Option<Vec<Change>> {
        let statement = self.rng.choice(&self.script.snippet.statements)?;
        let smaller = self.script.without(statement, self.dialect.empty_statement())?;
        Some(vec![(0..self.script.text.len(), smaller.text)])
    }

    /// Duplicates or moves a step.
    pub(super) fn move_statement(&mut self) -> Option<Vec<Change>> {
        let (moved, beside) = (self.pick(self.script.steps())?, self.late_step()?);
        let removal = self.rng.bool().then(|| (moved.bytes.clone(), String::new()));
        Some(removal.into_iter().chain([after(beside, self.script.at(&moved.bytes))]).collect())
    }
}
