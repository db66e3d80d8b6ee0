//! Holds the steps up to the current point of a test, and slices them into scripts.

use std::collections::{BTreeMap, BTreeSet};

/// A longer script is slow to run and hard to change.
const MAX_SCRIPT_BYTES: usize = 6000;
const MAX_WHOLE_STEPS: usize = 16;
/// How many steps a slice looks back, and how many steps it includes that only modify a variable.
const MAX_DISTANCE: usize = 2000;
const MAX_CHANGES: usize = 10;

/// One statement of a script.
pub(super) struct Step {
    pub text: String,
    pub binds: Vec<String>,
    /// The names that the step uses, in order.
    pub uses: Vec<String>,
    /// The variables whose addresses the step takes.
    pub borrows: Vec<String>,
    /// Whether the step declares its variables, and does not only assign them.
    pub is_declaration: bool,
    /// Whether the step binds a string or a number, which no call can change.
    pub is_constant: bool,
    /// Whether the step comes from an assertion. Later steps rarely depend on such a step.
    pub is_assertion: bool,
    /// Whether the step declares a field of the test's class, which other steps and shared methods may use.
    pub is_field: bool,
}

#[derive(Default)]
pub(super) struct Steps {
    steps: Vec<Step>,
    /// Where the steps of the innermost body begin.
    start: usize,
    /// Declarations that any step may use, and the indexes of the declarations for each name.
    shared: Vec<Step>,
    shared_names: BTreeMap<String, Vec<usize>>,
}

impl Steps {
    pub(super) fn share<'n>(&mut self, names: impl Iterator<Item = &'n str>, step: Step) {
        names.for_each(|name| self.shared_names.entry(name.to_owned()).or_default().push(self.shared.len()));
        self.shared.push(step);
    }

    pub(super) fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    /// Begins a nested body. Pass the result to [`close`](Self::close).
    pub(super) fn open(&mut self) -> usize {
        std::mem::replace(&mut self.start, self.steps.len())
    }

    pub(super) fn close(&mut self, outer_start: usize) {
        self.steps.truncate(std::mem::replace(&mut self.start, outer_start));
    }

    pub(super) fn slice_of_last(&self) -> Option<String> {
        self.slice(self.steps.len().checked_sub(1)?)
    }

    /// A script with all steps of the innermost body, for tests in which one assertion changes the state for the next.
    pub(super) fn whole(&self) -> Option<String> {
        let own = &self.steps[self.start..];
        let has_state = own.iter().any(|step| !step.is_assertion && !step.is_constant);
        (has_state && (2..=MAX_WHOLE_STEPS).contains(&own.len())).then(|| self.slice(self.start))?
    }

    /// A script with the steps from index `from`, preceded by the earlier steps that they depend on.
    fn slice(&self, from: usize) -> Option<String> {
        let (mut wanted, mut taken, mut changes) = (BTreeSet::<&str>::new(), Vec::new(), 0);
        for (at, step) in self.steps.iter().enumerate().rev().take(MAX_DISTANCE) {
            let binds = step.binds.iter().any(|name| wanted.contains(&**name));
            if at < from && !binds {
                if changes == MAX_CHANGES || !self.may_change(at, &wanted) {
                    continue;
                }
                changes += 1;
            }
            // After an assignment, a variable still needs its declaration.
            for name in &step.binds {
                let _ = if step.is_declaration { wanted.remove(&**name) } else { wanted.insert(name) };
            }
            wanted.extend(step.uses.iter().map(String::as_str));
            let of_helpers = step.uses.iter().flat_map(|name| self.shared_as(name)).flat_map(|it| &it.uses);
            wanted.extend(of_helpers.map(String::as_str).filter(|name| self.is_field(name)));
            taken.push(step);
        }
        let mut shared = Vec::new();
        self.add_shared(wanted, &mut BTreeSet::new(), &mut shared);
        let steps = shared.into_iter().chain(taken.into_iter().rev());
        let length: usize = steps.clone().map(|step| step.text.len()).sum();
        (length <= MAX_SCRIPT_BYTES).then(|| steps.flat_map(|step| [&step.text, "\n"]).collect())
    }

    /// Whether a step may change one of these variables, or set up one of these modules for a whole group of tests.
    fn may_change(&self, at: usize, wanted: &BTreeSet<&str>) -> bool {
        let step = &self.steps[at];
        let is_variable = |name: &String| {
            let binder = self.steps[..at].iter().rev().take(MAX_DISTANCE).find(|it| it.binds.contains(name));
            binder.map_or_else(|| self.is_field(name), |binder| !binder.is_constant)
        };
        let is_wanted = |name: &&String| wanted.contains(&***name);
        let is_set_up = at < self.start && step.uses.first().is_some_and(|name| is_wanted(&name));
        step.borrows.iter().any(|name| is_wanted(&name))
            || (!step.is_assertion
                && step.binds.is_empty()
                && (is_set_up || step.uses.iter().filter(is_wanted).any(is_variable)))
    }

    fn shared_as(&self, name: &str) -> impl Iterator<Item = &Step> {
        self.shared_names.get(name).into_iter().flatten().map(|at| &self.shared[*at])
    }

    fn is_field(&self, name: &str) -> bool {
        self.shared_as(name).any(|it| it.is_field && !it.is_constant)
    }

    /// Collects the shared declarations that `names` need, each after the declarations that it uses.
    fn add_shared<'s>(
        &'s self,
        names: impl IntoIterator<Item = &'s str>,
        seen: &mut BTreeSet<usize>,
        found: &mut Vec<&'s Step>,
    ) {
        const MAX_SHARED: usize = 60;
        for &at in names.into_iter().filter_map(|name| self.shared_names.get(name)).flatten() {
            if seen.len() < MAX_SHARED && seen.insert(at) {
                self.add_shared(Vec::from_iter(self.shared[at].uses.iter().map(String::as_str)), seen, found);
                found.push(&self.shared[at]);
            }
        }
    }
}
