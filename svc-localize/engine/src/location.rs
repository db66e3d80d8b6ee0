//! The location of an element in the source.

/// A line of a file. Unknown fields are empty or 0.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub function: String,
}

impl Location {
    /// The name of the line as an element of spectra.
    pub fn name(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    /// Parses an element's name: `FILE:LINE`, `FILE#LINE`, or GZoltar's `package$Class#method(types):LINE`.
    pub fn of_name(name: &str) -> Self {
        let numbered =
            name.rsplit_once([':', '#']).and_then(|(start, line)| Some((start, line.parse().ok()?)));
        let (start, line) = numbered.unwrap_or((name, 0));
        match start.split_once('#').filter(|(_, method)| method.ends_with(')')) {
            Some((class, method)) => {
                let (package, class) = class.split_once('$').unwrap_or(("", class));
                let outermost = class.split('$').next().unwrap_or(class);
                let file =
                    format!("{package}.{outermost}").trim_start_matches('.').replace('.', "/") + ".java";
                let function = format!("{package}.{class}.{method}").trim_start_matches('.').to_owned();
                Self { file, line, function }
            }
            None if line > 0 => Self { file: start.to_owned(), line, function: String::new() },
            None => Self::default(),
        }
    }
}
