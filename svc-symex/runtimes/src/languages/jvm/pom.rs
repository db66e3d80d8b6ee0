//! Reads enough of Maven's POM files to find a module's sources and dependencies.

use std::collections::BTreeMap;

use quick_xml::events::Event;

const MAX_DEPTH: usize = 64;
/// The maximum depth of properties that refer to other properties.
const MAX_EXPANSIONS: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Element {
    name: String,
    text: String,
    children: Vec<Element>,
}

/// Parses an XML document and returns its root element, or `None` if it is malformed.
pub(crate) fn parse(text: &str) -> Option<Element> {
    let mut reader = quick_xml::Reader::from_str(text);
    let mut open: Vec<Element> = Vec::new();
    loop {
        match reader.read_event().ok()? {
            Event::Start(_) if open.len() == MAX_DEPTH => return None,
            Event::Start(tag) => {
                let name = String::from_utf8_lossy(tag.local_name().as_ref().as_ref()).into_owned();
                open.push(Element { name, ..Element::default() });
            }
            Event::Text(text) if !open.is_empty() => {
                open.last_mut()?.text += &String::from_utf8_lossy(text.as_ref().as_ref())
            }
            Event::End(_) => {
                let element = open.pop()?;
                let Some(parent) = open.last_mut() else { return Some(element) };
                parent.children.push(element);
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

impl Element {
    /// The element at a path such as `build/sourceDirectory`.
    fn find(&self, path: &str) -> Option<&Element> {
        path.split('/')
            .try_fold(self, |element, name| element.children.iter().find(|child| child.name == name))
    }

    pub(crate) fn text(&self, path: &str) -> Option<&str> {
        self.find(path).map(|element| element.text.trim())
    }

    fn children_of(&self, path: &str) -> impl Iterator<Item = &Element> {
        self.find(path).into_iter().flat_map(|element| &element.children)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dependency {
    pub(crate) group: String,
    pub(crate) artifact: String,
    /// The version, or an empty string if no file specifies it.
    pub(crate) version: String,
    /// Whether modules that depend on the declaring module need this dependency too.
    pub(crate) is_transitive: bool,
}

impl Dependency {
    pub(crate) fn any_version(group: &str, artifact: &str) -> Self {
        Self {
            group: group.to_owned(),
            artifact: artifact.to_owned(),
            version: String::new(),
            is_transitive: true,
        }
    }
}

/// A POM followed by its parents.
pub(crate) struct Pom(Vec<Element>);

impl Pom {
    /// Builds the chain of parents. `load` returns the POM of a parent.
    pub(crate) fn new(root: Element, load: impl Fn(&Dependency) -> Option<Element>) -> Self {
        let mut chain = vec![root];
        while let Some(parent) =
            chain.last().and_then(|last| last.find("parent")).filter(|_| chain.len() < MAX_DEPTH)
        {
            let Some(parent) = load(&coordinates(parent, str::to_owned)) else { break };
            chain.push(parent);
        }
        Self(chain)
    }

    pub(crate) fn property(&self, name: &str) -> Option<String> {
        self.0.iter().find_map(|pom| {
            let declared = pom.children_of("properties").find(|property| property.name == name);
            let built_in = || {
                let path = name.strip_prefix("project.")?.replace('.', "/");
                pom.text(&path).or_else(|| pom.text(&format!("parent/{path}")))
            };
            declared.map(|property| property.text.trim()).or_else(built_in).map(str::to_owned)
        })
    }

    /// Replaces each `${name}` that is known.
    pub(crate) fn expand(&self, text: &str) -> String {
        (0..MAX_EXPANSIONS).fold(text.to_owned(), |text, _| {
            // Bound the output, so that a self-referring property cannot exhaust memory.
            let mut remaining = 1usize << 16;
            let value = |found: &regex::Captures| {
                let value = self.property(&found[1]).filter(|value| value.len() <= remaining);
                remaining -= value.as_ref().map_or(0, String::len);
                value.unwrap_or_else(|| found[0].to_owned())
            };
            regex!(r"\$\{([\w.-]+)\}").replace_all(&text, value).into_owned()
        })
    }

    /// The bills of materials (BOMs) from which this POM imports versions, and its parent if that was not found.
    pub(crate) fn boms(&self) -> Vec<Dependency> {
        let managed = self.0.iter().flat_map(|pom| pom.children_of("dependencyManagement/dependencies"));
        let imported = managed.filter(|element| element.text("scope") == Some("import"));
        let parent = self.0.last().and_then(|pom| pom.find("parent"));
        imported.chain(parent).map(|element| coordinates(element, |text| self.expand(text))).collect()
    }

    pub(crate) fn dependencies(&self) -> Vec<Dependency> {
        let listed = |path| {
            let elements = self.0.iter().flat_map(move |pom| pom.children_of(path));
            elements.map(|element| coordinates(element, |text| self.expand(text)))
        };
        let mut managed = BTreeMap::new();
        for dependency in listed("dependencyManagement/dependencies") {
            managed.entry((dependency.group, dependency.artifact)).or_insert(dependency.version);
        }
        let with_version = |mut dependency: Dependency| {
            let key = (dependency.group.clone(), dependency.artifact.clone());
            if let Some(version) = managed.get(&key).filter(|_| dependency.version.is_empty()) {
                dependency.version.clone_from(version);
            }
            dependency
        };
        listed("dependencies").map(with_version).collect()
    }
}

fn coordinates(element: &Element, expand: impl Fn(&str) -> String) -> Dependency {
    let text = |name| expand(element.text(name).unwrap_or_default());
    Dependency {
        group: text("groupId"),
        artifact: text("artifactId"),
        version: text("version"),
        is_transitive: matches!(&*text("scope"), "" | "compile" | "runtime") && text("optional") != "true",
    }
}
