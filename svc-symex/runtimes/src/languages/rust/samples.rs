//! Writes sample values of Rust types.

use std::collections::HashMap;

use inquest_symex_syntax::OutlinedFunction;

use super::names::Names;

/// The limits on the number of samples per type that call the project, and on the nesting of their arguments.
const MAX_FACTORY_CALLS: usize = 8;
const MAX_DEPTH: usize = 3;
const UNKNOWN: &str = "Default::default()";

pub(super) struct Samples<'a> {
    pub names: &'a Names,
    /// For each type, the functions without a receiver that return it, simplest first.
    pub factories: &'a HashMap<&'a str, Vec<&'a OutlinedFunction>>,
}

impl Samples<'_> {
    /// Returns at least one sample of a type.
    pub(super) fn of(&self, annotation: &str) -> Vec<String> {
        self.at_depth(&regex!(r"'\w+,? ?|dyn ").replace_all(annotation, ""), 0)
    }

    fn at_depth(&self, kind: &str, depth: usize) -> Vec<String> {
        let inner = |kind: &str| {
            if depth < MAX_DEPTH { self.at_depth(kind.trim(), depth + 1) } else { vec![UNKNOWN.to_owned()] }
        };
        let each =
            |kind: &str, form: &str| inner(kind).iter().map(|it| form.replace("{}", it)).collect::<Vec<_>>();
        let generic = regex!(r"^(?:impl )?(?:\w+::)*(\w+)(?:<(?:Item = )?(.*)>)?$").captures(kind);
        let (name, argument) = generic.as_ref().map_or(("", ""), |it| {
            (it.get(1).map_or("", |it| it.as_str()), it.get(2).map_or("", |it| it.as_str()))
        });
        let plain: &[&str] = match (kind, name) {
            ("&str" | "&impl AsRef<str>", _) | (_, "ToString" | "Display" | "IntoUrl") => {
                &["\"a\"", "\"\"", "\"1\""]
            }
            ("&[u8]", _) | (_, "Read" | "BufRead") => &["\"a\".as_bytes()", "\"\".as_bytes()"],
            ("&Path", _) => &["Path::new(\"a\")"],
            (_, "String") => &["\"a\".to_string()", "String::new()"],
            (_, "Cow") => &["\"a\".into()"],
            (_, "bool") => &["true", "false"],
            (_, "char") => &["'a'", "' '", "'\\n'", "'é'"],
            (_, "f32" | "f64") => &["1.5", "0.0", "-1.0"],
            (_, "Write") => &["Vec::new()"],
            (_, "Duration") => &["Duration::from_secs(1)", "Duration::MAX"],
            (_, "Range" | "RangeBounds") => &["0..1", "1..1"],
            (_, "HashMap" | "HashSet" | "BTreeMap") => &[UNKNOWN],
            _ if regex!(r"^[iu](\d+|size)$").is_match(name) => {
                let negative = name.starts_with('i').then(|| ["-1".to_owned(), format!("{name}::MIN")]);
                return ["1", "0", "100"]
                    .map(str::to_owned)
                    .into_iter()
                    .chain([format!("{name}::MAX")])
                    .chain(negative.into_iter().flatten())
                    .collect();
            }
            (_, "AsRef" | "Into")
                if argument.contains("str")
                    || argument.contains("Str")
                    || argument.contains("Path")
                    || argument == "[u8]" =>
            {
                &["\"a\"", "\"\""]
            }
            (_, "Into" | "Borrow") => return inner(argument),
            (_, "Option") => {
                return each(argument, "Some({})").into_iter().take(2).chain(["None".to_owned()]).collect();
            }
            (_, "Vec" | "IntoIterator") => {
                return vec![format!("vec![{}]", inner(argument)[0]), "vec![]".to_owned()];
            }
            (_, "Iterator") => return each(argument, "vec![{}].into_iter()"),
            (_, "Box" | "Rc" | "Arc") => return each(argument, "{}.into()"),
            _ if let Some(inside) = kind.strip_prefix("&mut ") => return each(inside, "&mut {}"),
            _ if let Some(inside) = kind.strip_prefix('&') => return each(inside, "&{}"),
            _ if let Some(inside) = kind.strip_prefix('[').and_then(|it| it.strip_suffix(']')) => {
                return match inside.rsplit_once(';') {
                    Some((element, length)) => each(element, &format!("[{{}};{length}]")),
                    None => vec![format!("[{}]", inner(inside)[0]), "[]".to_owned()],
                };
            }
            _ if let Some(inside) = kind.strip_prefix('(').and_then(|it| it.strip_suffix(')')) => {
                return vec![format!(
                    "({})",
                    inside.split(',').map(|it| inner(it).swap_remove(0)).collect::<Vec<_>>().join(", ")
                )];
            }
            _ => return self.made(name, &inner),
        };
        plain.iter().map(|it| (*it).to_owned()).collect()
    }

    /// Returns samples of one of the project's types.
    fn made(&self, name: &str, inner: &dyn Fn(&str) -> Vec<String>) -> Vec<String> {
        let Some(written) = self.names.written(name) else { return vec![UNKNOWN.to_owned()] };
        let call = |factory: &&OutlinedFunction| {
            let arguments: Vec<String> = factory
                .parameters
                .iter()
                .map(|it| inner(&regex!(r"'\w+,? ?|dyn ").replace_all(&it.annotation, "")).swap_remove(0))
                .collect();
            let callee = match &factory.class {
                Some(class) => format!("{}::{}", self.names.written(class)?, factory.name),
                None => self.names.written(&factory.name)?,
            };
            Some(format!(
                "{callee}({}){}",
                arguments.join(", "),
                if factory.is_fallible { ".unwrap()" } else { "" }
            ))
        };
        let variants = self.names.variants(name).iter().map(|variant| format!("{written}::{variant}"));
        let made = self.factories.get(name).into_iter().flatten().take(MAX_FACTORY_CALLS).filter_map(call);
        let mut samples: Vec<String> = variants.chain(made).collect();
        samples.extend(samples.is_empty().then(|| format!("{written}::default()")));
        samples
    }
}
