//! Resource names, such as `projects/shop/programs/ledger/buckets/3f2a`.
//!
//! A program's name and a build's version are users' text, so they are escaped in a resource name.
//! The types here hold them unescaped.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// The most bytes in a program's name, a version or any other id.
pub const MAX_ID_BYTES: usize = 128;

/// Stands for every program of a project.
const ANY: &str = "-";

const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Why a name or an id was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    #[error("expected a name of the form {form}, got {name:?}")]
    Form { name: String, form: String },
    #[error(
        "a project's id is 1 to 63 lower-case letters, digits and hyphens, not starting with a hyphen; got {0:?}"
    )]
    Project(String),
    #[error(
        "{what} must be 1 to {MAX_ID_BYTES} bytes, with no control characters, and not \"-\"; got {id:?}"
    )]
    Id { what: String, id: String },
}

impl From<NameError> for tonic::Status {
    fn from(error: NameError) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

/// `projects/{project}`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProjectName(String);

impl ProjectName {
    /// The project with this id.
    pub fn new(id: &str) -> Result<Self, NameError> {
        let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if (1..=63).contains(&id.len()) && id.bytes().all(allowed) && !id.starts_with('-') {
            Ok(Self(id.to_owned()))
        } else {
            Err(NameError::Project(excerpt(id)))
        }
    }

    /// Reads `projects/{project}`.
    pub fn parse(name: &str) -> Result<Self, NameError> {
        let [project] = split(name, ["projects"])?;
        Self::new(&project)
    }

    /// Reads `projects/{project}/{collection}/{id}`.
    pub fn parse_child(name: &str, collection: &str) -> Result<(Self, String), NameError> {
        let [project, id] = split(name, ["projects", collection])?;
        Ok((Self::new(&project)?, checked_id("an id", &id)?))
    }

    pub fn id(&self) -> &str {
        &self.0
    }

    /// The program of this project with the given name, which is not escaped.
    pub fn program(&self, program: &str) -> Result<ProgramName, NameError> {
        Ok(ProgramName { project: self.clone(), program: checked_id("a program's name", program)? })
    }

    /// `projects/{project}/{collection}/{id}`.
    pub fn child(&self, collection: &str, id: &str) -> String {
        format!("{self}/{collection}/{}", escape(id))
    }
}

impl fmt::Display for ProjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "projects/{}", self.0)
    }
}

/// `projects/{project}/programs/{program}`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProgramName {
    project: ProjectName,
    program: String,
}

impl ProgramName {
    /// Reads `projects/{project}/programs/{program}`.
    pub fn parse(name: &str) -> Result<Self, NameError> {
        let [project, program] = split(name, ["projects", "programs"])?;
        ProjectName::new(&project)?.program(&program)
    }

    /// Reads `projects/{project}/programs/{program}/{collection}/{id}`.
    pub fn parse_child(name: &str, collection: &str) -> Result<(Self, String), NameError> {
        let [project, program, id] = split(name, ["projects", "programs", collection])?;
        Ok((ProjectName::new(&project)?.program(&program)?, checked_id("an id", &id)?))
    }

    /// The program that a resource of any collection belongs to.
    pub fn of(resource: &str) -> Result<Self, NameError> {
        let end = resource.match_indices('/').nth(3).map_or(resource.len(), |(at, _)| at);
        Self::parse(&resource[..end])
    }

    pub fn project(&self) -> &ProjectName {
        &self.project
    }

    /// The program's unescaped name, as it appears in reports.
    pub fn id(&self) -> &str {
        &self.program
    }

    /// `projects/{project}/programs/{program}/{collection}/{id}`.
    pub fn child(&self, collection: &str, id: &str) -> String {
        format!("{self}/{collection}/{}", escape(id))
    }
}

impl fmt::Display for ProgramName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/programs/{}", self.project, escape(&self.program))
    }
}

/// One program, or with `-` in its place all programs of a project.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Programs {
    One(ProgramName),
    All(ProjectName),
}

impl Programs {
    /// Reads `projects/{project}/programs/{program}`, where the program may be `-`.
    pub fn parse(name: &str) -> Result<Self, NameError> {
        let [project, program] = split(name, ["projects", "programs"])?;
        Self::new(&project, &program)
    }

    /// Reads `projects/{project}/programs/{program}/{collection}/{id}`, where the program may be `-`.
    pub fn parse_child(name: &str, collection: &str) -> Result<(Self, String), NameError> {
        let [project, program, id] = split(name, ["projects", "programs", collection])?;
        Ok((Self::new(&project, &program)?, checked_id("an id", &id)?))
    }

    fn new(project: &str, program: &str) -> Result<Self, NameError> {
        let project = ProjectName::new(project)?;
        if program == ANY { Ok(Self::All(project)) } else { project.program(program).map(Self::One) }
    }

    pub fn project(&self) -> &ProjectName {
        match self {
            Self::One(program) => program.project(),
            Self::All(project) => project,
        }
    }

    pub fn contains(&self, program: &ProgramName) -> bool {
        match self {
            Self::One(one) => one == program,
            Self::All(project) => project == program.project(),
        }
    }

    /// `projects/{project}/programs/{program}/{collection}/{id}`.
    pub fn child(&self, collection: &str, id: &str) -> String {
        format!("{self}/{collection}/{}", escape(id))
    }
}

impl fmt::Display for Programs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(program) => program.fmt(f),
            Self::All(project) => write!(f, "{project}/programs/{ANY}"),
        }
    }
}

/// The unescaped last part of a resource name.
pub fn id_of(name: &str) -> String {
    percent_decode_str(name.rsplit('/').next().unwrap_or(name)).decode_utf8_lossy().into_owned()
}

/// Checks that users' text can serve as an id. `what` names it in the error.
pub fn checked_id(what: &str, id: &str) -> Result<String, NameError> {
    if (1..=MAX_ID_BYTES).contains(&id.len()) && id != ANY && !id.chars().any(char::is_control) {
        Ok(id.to_owned())
    } else {
        Err(NameError::Id { what: what.to_owned(), id: excerpt(id) })
    }
}

fn escape(id: &str) -> impl fmt::Display {
    utf8_percent_encode(id, ESCAPED_IN_NAMES)
}

/// The unescaped ids of a name that consists of exactly these collections.
fn split<const N: usize>(name: &str, collections: [&str; N]) -> Result<[String; N], NameError> {
    let mut parts = name.split('/');
    let ids: Option<Vec<String>> = collections
        .iter()
        .map(|collection| {
            parts.next().filter(|part| part == collection)?;
            Some(percent_decode_str(parts.next()?).decode_utf8().ok()?.into_owned())
        })
        .collect();
    ids.filter(|_| parts.next().is_none()).and_then(|ids| ids.try_into().ok()).ok_or_else(|| {
        NameError::Form {
            name: excerpt(name),
            form: collections.map(|collection| format!("{collection}/*")).join("/"),
        }
    })
}

/// The start of a text. Errors are sent in headers, so they quote only that much.
fn excerpt(text: &str) -> String {
    text[..text.floor_char_boundary(2 * MAX_ID_BYTES)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_survives_a_name() {
        for text in ["ledger", "@shop/cart v2.1", "100%", "größe", "a/buckets/b"] {
            let program = ProjectName::new("shop").unwrap().program(text).unwrap();
            let name = program.child("builds", text);
            assert_eq!(name.matches('/').count(), 5, "{name}");
            assert_eq!(
                ProgramName::parse_child(&name, "builds").unwrap(),
                (program.clone(), text.to_owned())
            );
            assert_eq!(ProgramName::of(&name).unwrap(), program);
            assert_eq!(id_of(&name), text);
        }
    }

    #[test]
    fn a_hyphen_means_all_programs_only_where_that_is_allowed() {
        let all = "projects/shop/programs/-";
        assert_eq!(Programs::parse(all).unwrap(), Programs::All(ProjectName::new("shop").unwrap()));
        assert!(ProgramName::parse(all).is_err());
    }

    #[test]
    fn a_malformed_name_shows_the_form() {
        for name in ["", "projects/shop", "projects/shop/programs/a/", "programs/a/projects/shop"] {
            let error = ProgramName::parse(name).unwrap_err().to_string();
            assert!(error.contains("projects/*/programs/*"), "{error}");
        }
        assert!(ProgramName::parse("projects/Shop/programs/a").is_err());
        assert!(ProgramName::parse("projects/shop/programs/a%00").is_err());
    }
}
