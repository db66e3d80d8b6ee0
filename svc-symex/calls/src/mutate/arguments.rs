//! Edits of calls, guided by the signatures and by the arguments in the report.

use inquest_symex_syntax::ListSpan;

use super::{Editor, Fragment};
use crate::analysis::{Hint, Parameter};
use crate::script::Change;

impl<'e> Editor<'e, '_> {
    /// Picks a call in the script, preferring the report's functions and then the project's other functions.
    pub(super) fn call(&mut self) -> Option<(&'e str, &'e ListSpan)> {
        let (project, is_any) = (self.project, self.one_in(5));
        let calls = self
            .script
            .calls()
            .filter(|(name, _)| is_any || project.is_known(name) || project.is_reported(name));
        self.prefer(calls, |(name, _)| project.is_reported(name))
    }

    /// Picks a value for an argument: from its type annotation, the report or the examples, or else an arbitrary value.
    pub(super) fn argument(
        &mut self,
        function: &str,
        slot: &str,
        parameter: Option<&Parameter>,
        at: usize,
    ) -> Option<Fragment> {
        let (project, name) = (self.project, parameter.map_or(slot, |parameter| &parameter.name));
        let reported = project.analysis.reported_values.iter().filter(|it| it.name == name);
        // A compiler rejects most values of an arbitrary type.
        let is_typed = self.dialect.is_compiled() && !self.one_in(4);
        let text = match self.rng.u8(..10) {
            0..=2 => parameter.and_then(|parameter| self.rng.choice(&parameter.samples)),
            4 | 5 if is_typed => parameter.and_then(|parameter| self.rng.choice(&parameter.samples)),
            3 => self.pick(reported).map(|it| &it.value),
            4 | 5 => return self.any_value(at),
            _ => None,
        };
        if let Some(text) = text {
            return Some(text.as_str().into());
        }
        let keys = [(function, slot), (function, name), ("", name)];
        let first = self.rng.usize(..keys.len());
        let mut keys = keys.iter().cycle().skip(first).take(keys.len());
        match keys.find_map(|(function, slot)| project.example_value(function, slot, self.rng)) {
            Some((donor, bytes)) => self.adopt(donor, bytes, at),
            None => match parameter.and_then(|it| self.rng.choice(&it.samples)).filter(|_| is_typed) {
                Some(sample) => Some(sample.as_str().into()),
                None => self.any_value(at),
            },
        }
    }

    pub(super) fn replace_argument(&mut self) -> Option<Vec<Change>> {
        let (script, (function, list)) = (self.script, self.call()?);
        let position = self.rng.choice(0..list.items.len())?;
        let item = &list.items[position];
        let slot = item.key.as_ref().map_or(position.to_string(), |key| script.at(key).to_owned());
        let parameter =
            self.project.signature(function, self.rng).and_then(|it| it.parameter(script, list, position));
        let fragment = self.argument(function, &slot, parameter, item.value.start)?;
        self.put(&item.value, fragment)
    }

    pub(super) fn add_keyword(&mut self) -> Option<Vec<Change>> {
        self.dialect.keyword_argument("", "")?;
        let (project, (function, list)) = (self.project, self.call()?);
        let own = project.signature(function, self.rng);
        // A function that accepts arbitrary keywords usually passes them on to a function deeper in the stack.
        let signature = match own.is_none_or(|it| it.is_open) && self.rng.bool() {
            true => self.pick(project.analysis.signatures.iter().filter(|it| it.is_reported)),
            false => own,
        };
        let parameters = signature.map_or(&[][..], |it| &it.parameters);
        let hinted = project.analysis.hints.iter().filter(|it| it.function == function && !it.is_default);
        let keyword = match self.rng.u8(..4) {
            0 => self.pick(hinted).map(|hint| &hint.keyword).filter(|keyword| !keyword.is_empty()),
            1 => self.rng.choice(project.keywords(function)),
            _ => None,
        };
        let keyword = keyword
            .or_else(|| self.pick(parameters.iter().filter(|it| !it.is_required)).map(|it| &it.name))?;
        let parameter = parameters.iter().find(|parameter| parameter.name == *keyword);
        let fragment = self.argument(function, keyword, parameter, list.inside.start)?;
        let mut items = self.script.items(list);
        self.set(list, &mut items, (keyword, parameter.and_then(|it| it.position)), &fragment.text);
        self.with_prerequisites(&fragment.prerequisites, self.script.with_items(list, &items))
    }

    /// Passes one, some or all of the reported arguments to a call.
    pub(super) fn follow_hints(&mut self) -> Option<Vec<Change>> {
        let (project, (function, list)) = (self.project, self.call()?);
        let own = project.signature(function, self.rng);
        // A value usually keeps its name as it is passed down the stack.
        let takes = |hint: &Hint| {
            let parameter = own.and_then(|it| it.parameters.iter().find(|it| it.name == hint.keyword));
            let passes_on = own.is_some_and(|it| it.is_open) && !hint.is_default && !hint.keyword.is_empty();
            match parameter {
                _ if hint.function == function => Some(hint.position),
                Some(parameter) => Some(parameter.position),
                None => passes_on.then_some(None),
            }
        };
        let is_direct =
            !self.one_in(3) && project.analysis.hints.iter().any(|hint| hint.function == function);
        let hints = project.analysis.hints.iter().filter(|hint| !is_direct || hint.function == function);
        let mut hints: Vec<_> = hints.filter_map(|hint| Some((hint, takes(hint)?))).collect();
        self.rng.shuffle(&mut hints);
        hints.truncate(
            [1, hints.len().div_ceil(2), hints.len()][self.rng.usize(..2 + usize::from(is_direct))],
        );
        let (mut items, mut prerequisites) = (self.script.items(list), String::new());
        for (hint, position) in hints {
            if hint.is_default && self.find(list, (&hint.keyword, position)).is_none() {
                continue;
            }
            let parameter = own.and_then(|it| it.parameters.iter().find(|it| it.name == hint.keyword));
            let fragment = match &hint.value {
                Some(value) => value.as_str().into(),
                None => self.argument(function, &hint.keyword, parameter, list.inside.start)?,
            };
            prerequisites += &fragment.prerequisites;
            self.set(list, &mut items, (&hint.keyword, position), &fragment.text);
        }
        self.with_prerequisites(&prerequisites, self.script.with_items(list, &items))
    }

    /// Calls one of the report's functions, or another method of the same class, with the same arguments.
    pub(super) fn rename_call(&mut self) -> Option<Vec<Change>> {
        let (project, (function, list)) = (self.project, self.call()?);
        let (call, own) = (list.call.as_ref()?, project.signature(function, self.rng)?);
        let is_alike = |it: &&crate::analysis::Signature| {
            let is_method =
                own.owner.is_some() && it.owner.is_some() && (it.owner == own.owner || it.is_reported);
            !it.name.starts_with('_') && (is_method || (own.owner.is_none() && it.reference.is_some()))
        };
        let new = self.prefer(project.analysis.signatures.iter().filter(is_alike), |it| it.is_reported)?;
        Some(vec![match &new.reference {
            Some(reference) => (call.bytes.start..call.name.end, reference.clone()),
            None => (call.name.clone(), new.name.clone()),
        }])
    }

    /// The index of the argument for a parameter, which is identified by its keyword and position.
    fn find(&self, list: &ListSpan, (keyword, position): (&str, Option<usize>)) -> Option<usize> {
        list.items.iter().enumerate().position(|(at, item)| match &item.key {
            Some(key) => self.script.at(key) == keyword,
            None => position == Some(at),
        })
    }

    /// Sets a parameter's argument in `items`, which holds the list's original items followed by any added ones.
    fn set(&self, list: &ListSpan, items: &mut Vec<String>, parameter: (&str, Option<usize>), value: &str) {
        let written = |value| self.dialect.keyword_argument(parameter.0, value);
        let is_added = |item: &String| written("").is_some_and(|start| item.starts_with(&start));
        match (self.find(list, parameter), written(value)) {
            (Some(at), Some(named)) if list.items[at].key.is_some() => items[at] = named,
            (Some(at), _) => items[at] = value.to_owned(),
            (None, _) if parameter.0.is_empty() || items.iter().any(is_added) => {}
            (None, Some(named)) => items.push(named),
            (None, None) => items.extend((parameter.1 == Some(items.len())).then(|| value.to_owned())),
        }
    }
}
