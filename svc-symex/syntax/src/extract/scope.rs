//! Tracks what the names in a test refer to, as far as the source text shows.

use std::collections::HashMap;
use std::rc::Rc;

use crate::bindings::{assigned_by, bound_by, is_assignment, parameters_of, targets};
use crate::code::Code;

/// The limit on the steps for resolving a name to its value.
const MAX_INDIRECTIONS: usize = 12;
/// A scope ignores further names once it has this many, so that lookups stay fast.
const MAX_NAMES: usize = 1000;

/// An expression, with the scope in which it is written.
#[derive(Clone)]
pub(crate) struct Value<'f> {
    pub code: Code<'f>,
    pub scope: Scope<'f>,
    /// The type of a Go literal that omits its type because the enclosing collection implies it.
    pub implied_type: Option<Code<'f>>,
}

/// What a name in a test refers to.
#[derive(Clone)]
pub(crate) enum Meaning<'f> {
    /// A variable of the script, with its initial value.
    Variable(Option<Value<'f>>),
    /// An expression that is substituted for the name.
    Value(Value<'f>),
    Text(String),
    /// A member that a table entry omits, with its type.
    Missing(Option<&'f str>),
    /// A value that is known only at run time, such as an entry read from a file.
    Unknown,
    /// The test framework's handle for assertions, such as `t`.
    Handle,
}

#[derive(Clone, Default)]
pub(crate) struct Scope<'f> {
    last: Option<Rc<Binding<'f>>>,
    count: usize,
    /// Declarations that may come in any order.
    shared: Rc<HashMap<&'f str, Code<'f>>>,
}

struct Binding<'f> {
    name: &'f str,
    meaning: Meaning<'f>,
    earlier: Option<Rc<Binding<'f>>>,
}

impl<'f> Scope<'f> {
    pub(super) fn bind(&mut self, name: &'f str, meaning: Meaning<'f>) {
        if self.count < MAX_NAMES {
            self.last = Some(Rc::new(Binding { name, meaning, earlier: self.last.take() }));
            self.count += 1;
        }
    }

    pub(super) fn share(&mut self, declaration: Code<'f>) {
        Rc::make_mut(&mut self.shared)
            .extend(bound_by(declaration).into_iter().map(|name| (name.text(), name)));
    }

    pub(super) fn declare(&mut self, statement: Code<'f>) {
        for name in bound_by(statement).into_iter().filter(|_| !is_assignment(statement)) {
            let value = initial_value(name).map(|code| self.value(code));
            self.bind(name.text(), Meaning::Variable(value));
        }
    }

    /// Makes every use of a constant print its value. Returns false unless the statement has one name and one value.
    pub(super) fn substitute(&mut self, statement: Code<'f>) -> bool {
        let ([name], Some(value)) = (&bound_by(statement)[..], assigned_by(statement)) else { return false };
        self.bind(name.text(), Meaning::Value(self.value(value.unwrapped())));
        true
    }

    pub(super) fn get(&self, name: &str) -> Option<Meaning<'f>> {
        let mut bindings = std::iter::successors(self.last.as_deref(), |it| it.earlier.as_deref());
        bindings.find(|it| it.name == name).map(|it| it.meaning.clone()).or_else(|| {
            let (declared, top) =
                (*self.shared.get(name)?, Self { shared: self.shared.clone(), ..Self::default() });
            let value = initial_value(declared).map(|code| top.value(code));
            let is_literal =
                |it: &Value| it.code.is(it.code.grammar().texts) || it.code.is(it.code.grammar().numbers);
            Some(match value {
                Some(value)
                    if declared
                        .parent()
                        .is_some_and(|it| it.is(&["const_item", "const_spec", "static_item"]))
                        && is_literal(&value) =>
                {
                    Meaning::Value(value)
                }
                value => Meaning::Variable(value),
            })
        })
    }

    pub(super) fn is_handle(&self, name: &str) -> bool {
        matches!(self.get(name), Some(Meaning::Handle))
    }

    pub(super) fn value(&self, code: Code<'f>) -> Value<'f> {
        Value { code, scope: self.clone(), implied_type: None }
    }

    /// The meaning of a parameter that receives this expression.
    pub(super) fn meaning_of(&self, expression: Code<'f>) -> Meaning<'f> {
        match self.substitution(expression.unwrapped()) {
            Some(meaning) => meaning,
            None => Meaning::Value(self.value(expression)),
        }
    }

    /// What to substitute for a name or a member access. Returns `None` for a variable of the script.
    pub(super) fn substitution(&self, code: Code<'f>) -> Option<Meaning<'f>> {
        if code.is(code.grammar().names) {
            return self.get(code.text()).filter(|it| !matches!(it, Meaning::Variable(_)));
        }
        let (whole, key) = part_of(code)?;
        match self.substitution(whole.unwrapped())? {
            Meaning::Value(value) => {
                // A method, or a property such as `length`, is not a member that the entry omitted.
                let is_method = code.parent().and_then(Code::callee) == Some(code) || key == "length";
                value.member(key).filter(|it| !is_method || !matches!(it, Meaning::Missing(_)))
            }
            Meaning::Unknown if code.parent().and_then(Code::callee) != Some(code) => Some(Meaning::Unknown),
            _ => None,
        }
    }

    /// The literal, function or type that an expression resolves to.
    pub(super) fn resolve(&self, code: Code<'f>) -> Option<Value<'f>> {
        self.value(code).resolved()
    }

    pub(super) fn is_table(&self, code: Code<'f>) -> bool {
        self.resolve(code).is_some_and(|it| it.members().is_some_and(|members| members.len() > 2))
    }

    /// The key and the value of each entry. A table that cannot be read has one unknown entry.
    pub(super) fn entries(&self, table: Code<'f>) -> Vec<(Meaning<'f>, Meaning<'f>)> {
        let unknown = || vec![(Meaning::Unknown, Meaning::Unknown)];
        let Some((table, members)) = self.resolve(table).and_then(|it| Some((it.clone(), it.members()?)))
        else {
            return unknown();
        };
        let entry = |(position, member): (usize, Code<'f>)| match member.pair() {
            Some((key, value)) if key.kind() == "property_identifier" => {
                (Meaning::Text(format!("'{}'", key.text())), table.inner(value))
            }
            Some((key, value)) => (Meaning::Value(table.scope.value(key.unwrapped())), table.inner(value)),
            None => (Meaning::Text(position.to_string()), table.inner(member)),
        };
        members.into_iter().enumerate().map(entry).collect()
    }

    /// Binds the names in a pattern such as `{ input, options }` to the matching parts of a value.
    pub(super) fn destructure(&mut self, pattern: Code<'f>, meaning: Meaning<'f>) {
        let part = |key: &str| match &meaning {
            Meaning::Value(value) => value.member(key).unwrap_or(Meaning::Unknown),
            _ => Meaning::Unknown,
        };
        match pattern.kind() {
            "reference_pattern" => {
                pattern.children().into_iter().for_each(|it| self.destructure(it, meaning.clone()))
            }
            "array_pattern" | "tuple_pattern" => {
                for (position, inner) in pattern.children().into_iter().enumerate() {
                    self.destructure(inner, part(&position.to_string()));
                }
            }
            "object_pattern" => {
                for inner in pattern.children() {
                    let key = inner.any_field(&["key", "left"]).unwrap_or(inner).text();
                    self.destructure(inner.field("value").unwrap_or(inner), part(key));
                }
            }
            _ => targets(pattern).into_iter().for_each(|name| self.bind(name.text(), meaning.clone())),
        }
    }

    /// Binds a function's parameters to the members of an entry that is an array, or else to the entry itself.
    pub(super) fn spread(&mut self, function: Code<'f>, entry: Meaning<'f>) {
        let list = match &entry {
            Meaning::Value(value) => value.resolved().filter(|it| it.code.kind() == "array"),
            _ => None,
        };
        for (position, pattern) in parameters_of(function).into_iter().enumerate() {
            let member = list.as_ref().and_then(|list| list.member(&position.to_string()));
            self.destructure(pattern, member.unwrap_or_else(|| entry.clone()));
        }
    }
}

impl<'f> Value<'f> {
    fn resolved(&self) -> Option<Self> {
        let mut value = self.clone();
        for _ in 0..MAX_INDIRECTIONS {
            let code = value.code.unwrapped();
            let meaning = match viewed_collection(code) {
                Some(operand) => Meaning::Value(Self { code: operand, ..value }),
                None if code.is(code.grammar().names) => value.scope.get(code.text())?,
                None if part_of(code).is_some() => value.scope.substitution(code)?,
                None => return Some(Self { code, ..value }),
            };
            let (Meaning::Value(next) | Meaning::Variable(Some(next))) = meaning else { return None };
            value = next;
        }
        None
    }

    /// The members of a collection literal.
    fn members(&self) -> Option<Vec<Code<'f>>> {
        let (code, name) = (self.code, self.code.called_name().map_or("", Code::text));
        let brackets = match code.kind() {
            "composite_literal" | "struct_expression" => code.field("body")?,
            "array_creation_expression" => code.field("value")?,
            _ if ["asList", "of", "vec!"].contains(&name) => return Some(code.arguments()),
            _ => code,
        };
        brackets.is_collection().then(|| brackets.children())
    }

    /// The definition of a Go literal's type.
    fn underlying_type(&self) -> Option<Code<'f>> {
        let written = self.code.field("type").or(self.implied_type)?;
        let written = if written.kind() == "pointer_type" { written.first()? } else { written };
        Some(self.scope.resolve(written)?.code)
    }

    fn inner(&self, member: Code<'f>) -> Meaning<'f> {
        let implied_type = self.underlying_type().and_then(|it| it.any_field(&["element", "value"]));
        Meaning::Value(Self { code: member.unwrapped(), scope: self.scope.clone(), implied_type })
    }

    /// Looks up a member. Returns `None` if the value is not a collection literal.
    fn member(&self, key: &str) -> Option<Meaning<'f>> {
        let whole = self.resolved()?;
        let members = whole.members()?;
        let declarations =
            whole.underlying_type().filter(|it| it.kind() == "struct_type").and_then(Code::first);
        let fields = declarations.map(Code::children).unwrap_or_default().into_iter();
        let fields: Vec<_> =
            fields.flat_map(|it| it.fields("name").into_iter().map(move |name| (name.text(), it))).collect();
        let field = fields.iter().position(|(name, _)| *name == key);
        let keyed = members.iter().find_map(|member| match member.pair() {
            Some((name, value)) => (name.text().trim_matches(['"', '\'']) == key).then_some(value),
            None => {
                (member.kind() == "shorthand_property_identifier" && member.text() == key).then_some(*member)
            }
        });
        let placed = || members.get(field.or(key.parse().ok())?).copied().filter(|it| it.pair().is_none());
        let annotation = field.and_then(|at| fields[at].1.field("type")).map(Code::text);
        Some(keyed.or_else(placed).map_or(Meaning::Missing(annotation), |member| whole.inner(member)))
    }
}

/// The `a` of `&a` or `a.iter()`, which has the same members.
fn viewed_collection(code: Code) -> Option<Code> {
    match code.kind() {
        "reference_expression" => code.field("value"),
        _ if code
            .called_name()
            .is_some_and(|it| ["cloned", "copied", "into_iter", "iter"].contains(&it.text())) =>
        {
            code.receiver()
        }
        _ => code.field("operand").filter(|_| code.has_operator(&["&"])),
    }
}

/// The two sides of `a.b` or `a[1]`.
fn part_of(code: Code<'_>) -> Option<(Code<'_>, &str)> {
    let index = code.field("index").filter(|it| it.is(it.grammar().numbers));
    let (whole, key) =
        code.member().or_else(|| code.any_field(&["array", "object", "operand"]).zip(index))?;
    Some((whole, key.text()))
}

/// The value, function or type that a declaration with a single name binds to that name.
fn initial_value(name: Code) -> Option<Code> {
    let parent = name.parent()?;
    match parent.kind() {
        "type_spec" => parent.field("type"),
        "expression_list" if parent.children().len() == 1 => {
            assigned_by(parent.parent()?).map(Code::unwrapped)
        }
        _ if parent.is(parent.grammar().definitions) => Some(parent),
        _ => assigned_by(parent).map(Code::unwrapped).filter(|_| bound_by(parent).len() == 1),
    }
}
