//! Writes sample values of Java types: fixed expressions for the standard library, and calls that create the project's
//! objects.

use std::collections::{BTreeMap, HashMap};

use super::classes::{Class, Method, simple_name};

/// The limits on the number of samples per type, and on the nesting of their arguments.
const MAX_SAMPLES: usize = 12;
const MAX_DEPTH: usize = 2;

/// Standard classes that tests usually import with a wildcard, by package.
const STANDARD: [(&str, &str); 8] = [
    (
        "java.io",
        "BufferedReader ByteArrayInputStream ByteArrayOutputStream File IOException InputStream InputStreamReader OutputStream PrintStream PrintWriter Reader Serializable StringReader StringWriter Writer",
    ),
    ("java.lang.reflect", "Type"),
    ("java.math", "BigDecimal BigInteger MathContext RoundingMode"),
    ("java.nio", "ByteBuffer CharBuffer"),
    ("java.nio.charset", "Charset StandardCharsets"),
    ("java.text", "DateFormat DecimalFormat NumberFormat ParsePosition SimpleDateFormat"),
    (
        "java.time",
        "DayOfWeek Duration Instant LocalDate LocalDateTime LocalTime OffsetDateTime ZoneId ZoneOffset ZonedDateTime",
    ),
    (
        "java.util",
        "ArrayDeque ArrayList Arrays Calendar Collection Collections Comparator Date EnumSet GregorianCalendar HashMap HashSet Iterator LinkedHashMap LinkedHashSet LinkedList List Locale Map Objects Optional Properties Random Set TimeZone TreeMap TreeSet UUID",
    ),
];

/// The project's classes that a test can access, and the names by which it refers to them.
pub(super) struct Samples<'a> {
    /// The test's package.
    package: &'a str,
    pub classes: Vec<&'a Class>,
    /// For each type, the constants, constructors and static methods that produce it or a subtype. A constant has no
    /// method.
    factories: HashMap<&'a str, Vec<(String, Option<&'a Method>)>>,
    /// All supertypes of each class.
    pub bases: BTreeMap<&'a str, Vec<&'a str>>,
    /// The qualified name for each simple name. For a static member, it starts with `static`.
    pub imports: BTreeMap<String, String>,
}

impl<'a> Samples<'a> {
    /// If several classes share a simple name, the first class gets that name.
    pub(super) fn new(all: &[&'a Class], package: &'a str) -> Self {
        let by_name: HashMap<&str, &Class> = all.iter().map(|class| (&*class.name, *class)).collect();
        let classes: Vec<&Class> =
            all.iter().copied().filter(|class| class.is_visible_from(package)).collect();
        let (factories, bases, imports) = Default::default();
        let mut samples = Self { package, classes: classes.clone(), factories, bases, imports };
        for class in all {
            let mut above: Vec<&str> = class.bases.iter().map(String::as_str).collect();
            for at in 0.. {
                let Some(base) = above.get(at) else { break };
                let further = by_name.get(base).into_iter().flat_map(|it| &it.bases).map(String::as_str);
                above.extend(further.filter(|it| !above.contains(it)).collect::<Vec<_>>());
            }
            above.retain(|base| !["java.lang.Object", "java.io.Serializable"].contains(base));
            samples.bases.insert(&class.name, above);
        }
        // A class in the test's own package shadows all others.
        let mut outermost: Vec<_> = classes.iter().filter(|class| !class.name.contains('$')).collect();
        outermost.sort_by_key(|class| class.package() != package);
        outermost.iter().for_each(|class| samples.import(&class.name));
        STANDARD.iter().for_each(|(package, names)| {
            names.split(' ').for_each(|name| samples.import(&format!("{package}.{name}")))
        });
        for class in classes {
            let name = samples.name_of(&class.name);
            let constants =
                class.constants.iter().map(|(field, made)| (&**made, format!("{name}.{field}"), None));
            let methods = class
                .methods
                .iter()
                .filter(|it| it.is_public() && !it.needs_receiver() && it.name != "valueOf");
            let methods = methods.filter_map(|method| match method.is_constructor() {
                true => class.is_instantiable().then(|| (&*class.name, format!("new {name}"), Some(method))),
                false => Some((&*method.result, format!("{name}.{}", method.name), Some(method))),
            });
            for (made, text, method) in constants.chain(methods) {
                for kind in samples.bases.get(made).into_iter().flatten().copied().chain([made]) {
                    samples.factories.entry(kind).or_default().push((text.clone(), method));
                }
            }
        }
        samples
            .factories
            .values_mut()
            .for_each(|factories| factories.sort_by_key(|it| it.1.map_or(0, |it| it.parameters.len())));
        samples
    }

    /// Imports a qualified name, unless its simple name is already taken.
    pub(super) fn import(&mut self, full: &str) {
        self.imports.entry(simple_name(full).to_owned()).or_insert_with(|| full.to_owned());
    }

    /// How a script writes a type such as `shop.Cart$Item`.
    pub(super) fn name_of(&self, class: &str) -> String {
        let outer = class.split(['$', '[']).next().unwrap_or(class);
        let is_known =
            self.imports.get(simple_name(outer)).map_or(outer.starts_with("java.lang."), |it| it == outer);
        class[if is_known { outer.len() - simple_name(outer).len() } else { 0 }..].replace('$', ".")
    }

    /// The import line for each name. Classes in the test's own package need none.
    pub(super) fn import_lines(&self) -> BTreeMap<String, String> {
        let needs_line =
            |full: &str| full.rsplit_once('.').is_some_and(|(package, _)| package != self.package);
        self.imports
            .iter()
            .filter(|it| needs_line(it.1))
            .map(|(name, full)| (name.clone(), format!("import {full};")))
            .collect()
    }

    /// Returns at least one sample of a type, which may be given by its simple name.
    pub(super) fn of(&self, kind: &str) -> Vec<String> {
        self.at_depth(self.imports.get(kind).map_or(kind, String::as_str), 0)
    }

    fn at_depth(&self, kind: &str, depth: usize) -> Vec<String> {
        if let Some(element) = kind.strip_suffix("[]").filter(|it| *it != "byte") {
            let (name, first) = (self.name_of(kind), self.at_depth(element, depth + 1).swap_remove(0));
            return vec![format!("new {name} {{{first}}}"), format!("new {name} {{}}")];
        }
        let plain = if self.bases.contains_key(kind) { &[] } else { plain(simple_name(kind)) };
        let factories = self.factories.get(kind).into_iter().flatten().filter(|_| plain.is_empty());
        let made = factories.filter_map(|(text, method)| {
            let Some(method) = method else { return Some(text.clone()) };
            let parameters = Some(&method.parameters).filter(|it| it.is_empty() || depth < MAX_DEPTH)?;
            let arguments: Vec<String> =
                parameters.iter().map(|it| self.at_depth(it, depth + 1).swap_remove(0)).collect();
            (!arguments.iter().any(|it| it == "null")).then(|| format!("{text}({})", arguments.join(", ")))
        });
        let mut samples: Vec<String> = plain
            .iter()
            .map(|it| (*it).to_owned())
            .chain(made)
            .take(if depth == 0 { MAX_SAMPLES } else { 1 })
            .collect();
        samples.extend(samples.is_empty().then(|| "null".to_owned()));
        samples
    }
}

fn plain(name: &str) -> &'static [&'static str] {
    match name {
        "String" | "CharSequence" => &["\"a\"", "\"\"", "\"1\""],
        "boolean" | "Boolean" => &["true", "false"],
        "int" | "Integer" => &["1", "0", "-1", "100", "Integer.MAX_VALUE"],
        "long" | "Long" => &["1L", "0L", "-1L", "Long.MAX_VALUE", "Long.MIN_VALUE"],
        "double" | "Double" | "Number" => &["1.5", "0.0", "Double.NaN"],
        "float" | "Float" => &["1.5f", "0f"],
        "char" | "Character" => &["'a'", "' '", "','", "'\"'", "'\\\\'"],
        "byte" | "Byte" => &["(byte) 1"],
        "short" | "Short" => &["(short) 1"],
        "byte[]" => &["\"a\".getBytes()", "new byte[] {1, 2}", "new byte[0]"],
        "Object" | "Comparable" => {
            &["\"a\"", "1", "new Object()", "null", "Arrays.asList(\"a\")", "new HashMap<>()"]
        }
        "Class" | "Type" => {
            &["String.class", "Object.class", "int.class", "List.class", "Map.class", "String[].class"]
        }
        "List" | "Collection" | "Iterable" => {
            &["Arrays.asList(\"a\")", "new ArrayList<>()", "Arrays.asList(1, 2)"]
        }
        "Set" => &["new HashSet<>()", "Collections.singleton(\"a\")"],
        "Map" => &["new HashMap<>()", "Collections.singletonMap(\"a\", \"b\")"],
        "Reader" => &["new StringReader(\"a\")"],
        "Writer" | "Appendable" => &["new StringWriter()"],
        "StringBuilder" => &["new StringBuilder(\"a\")"],
        "StringBuffer" => &["new StringBuffer(\"a\")"],
        "InputStream" => &["new ByteArrayInputStream(\"a\".getBytes())"],
        "OutputStream" => &["new ByteArrayOutputStream()"],
        "ByteBuffer" => &["ByteBuffer.wrap(\"a\".getBytes())"],
        "Charset" => &["StandardCharsets.UTF_8", "StandardCharsets.US_ASCII", "StandardCharsets.UTF_16"],
        "BigDecimal" => &["new BigDecimal(\"1.5\")"],
        "BigInteger" => &["new BigInteger(\"1\")"],
        "Date" => &["new Date(0L)"],
        "Calendar" => &["new GregorianCalendar(2020, 1, 29)"],
        "Duration" => &["Duration.ofSeconds(1L)"],
        "Instant" => &["Instant.ofEpochSecond(0L)"],
        "LocalDate" => &["LocalDate.of(2020, 2, 29)"],
        "LocalDateTime" => &["LocalDateTime.of(2020, 2, 29, 0, 0)"],
        "ZonedDateTime" => &["ZonedDateTime.of(2020, 2, 29, 0, 0, 0, 0, ZoneOffset.UTC)"],
        "Locale" => &["Locale.ROOT", "Locale.GERMANY", "Locale.JAPAN"],
        "TimeZone" => &["TimeZone.getTimeZone(\"UTC\")"],
        "Optional" => &["Optional.empty()", "Optional.of(\"a\")"],
        _ => &[],
    }
}
