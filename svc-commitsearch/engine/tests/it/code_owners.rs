//! Tests of CODEOWNERS parsing.

use crate::fixture::Fixture;

#[test]
fn the_last_matching_rule_of_each_section_counts() {
    let text = "\u{feff}* @all\r\n*.py @py # scripts\n/src/ @core ann@shop.example\ndocs/* @docs\nlogs @ops\n/src/free/\n\
                my\\ files/ @odd\n[Data base][2] @db\n*.sql\n";
    let owned = [
        ("README", "@all"),
        ("a/b/c.py", "@py"),
        ("src/a/c.py", "@core ann@shop.example"),
        ("lib/src/c.c", "@all"),
        ("docs/a.md", "@docs"),
        ("docs/old/a.md", "@all"),
        ("a/logs/b/c", "@ops"),
        ("src/free/a.c", ""),
        ("a/my files/b", "@odd"),
        ("a.sql", "@all @db"),
    ];
    let repo = Fixture::with(&owned.map(|(file, _)| (file, "")));
    assert_eq!(repo.open().files_by_owners(repo.id("HEAD")).unwrap(), None);
    repo.write(".github/CODEOWNERS", text);
    let commit = repo.commit("Name the owners");
    let groups = repo.open().files_by_owners(commit).unwrap().unwrap();
    for (file, expected) in owned {
        let (owners, _) = groups.iter().find(|(_, files)| files.iter().any(|it| it == file)).unwrap();
        assert_eq!(owners.join(" "), expected, "{file}");
    }
}
