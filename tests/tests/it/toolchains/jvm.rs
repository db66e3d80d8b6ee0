//! Tests verification with `--test` in projects that javac, Maven or Gradle builds.

use super::Case;

pub(super) const SOURCE: &str = "core/src/main/java/shop/Shop.java";
const SHOP: &str =
    "package shop;\npublic class Shop {\n    public static int price(int[] items) { return items[0]; }\n}\n";
pub(super) const APP: (&str, &str) = (
    "App.java",
    "public class App {\n    public static void main(String[] args) { shop.Shop.price(new int[] {1}); }\n}\n",
);
const TEST: (&str, &str) = (
    "core/src/test/java/ShopTest.java",
    "public class ShopTest {\n    @org.junit.Test public void price() { shop.Shop.price(new int[] {1}); }\n}\n",
);
pub(super) const JUNIT: &str = "<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>\
                     <version>4.x</version></dependency></dependencies>";

pub(super) fn pom(artifact: &str, body: &str) -> String {
    format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>shop</groupId><artifactId>{artifact}</artifactId>\
         <version>7.1</version>{body}</project>"
    )
}

#[test]
fn javac_builds_what_maven_cannot_build_offline() {
    let shop = "package shop;\nimport missing.checker.Nullable;\npublic class Shop {\n\
        public static int price(@Nullable(why = \")\") int[] items) {\n\
            org.junit.Assert.assertEquals(\"7.1\", Version.NUMBER);\n\
            org.junit.Assert.assertNotNull(Shop.class.getResource(\"rates.txt\"));\n\
            return items[0];\n}}\n";
    let modules = "<packaging>pom</packaging><modules><module>core</module><module>extras</module></modules>";
    let plugin = "<build><extensions><extension><groupId>missing</groupId><artifactId>missing</artifactId>\
                  <version>1</version></extension></extensions></build>";
    let version = "package shop;\nclass Version { static final String NUMBER = \"${project.version}\"; }\n";
    let files = [
        ("pom.xml", &*pom("parent", &format!("{modules}{plugin}"))),
        ("core/pom.xml", &pom("core", JUNIT)),
        (SOURCE, shop),
        ("core/src/main/java/module-info.java", "module shop { requires missing.checker; }\n"),
        ("core/src/main/java-templates/shop/Version.java", version),
        ("core/src/main/resources/shop/rates.txt", ""),
        ("extras/pom.xml", &pom("extras", "")),
        ("extras/src/main/java/Extras.java", "class Extras extends missing.Base {}\n"),
    ];
    let case = Case::new(&files).broken_by(SOURCE, "items[0]", "items[1]");
    let log = case.verified_by(case.suspects("java App.java", &[APP]).env("INQUEST_SANDBOX", "landlock"));
    assert!(log.contains("at shop.Shop.price(Shop.java:7)"), "{log}");
}

/// Returns a POM that uses Debian's versions of the plug-ins, because Debian's packages are the only Maven repository.
pub(super) fn maven_project(dependencies: &str) -> String {
    let plugin = |name: &str| {
        let versions =
            std::fs::read_dir(format!("/usr/share/maven-repo/org/apache/maven/plugins/{name}")).unwrap();
        let version = versions.map(|entry| entry.unwrap().file_name().into_string().unwrap()).min().unwrap();
        format!("<plugin><artifactId>{name}</artifactId><version>{version}</version></plugin>")
    };
    let plugins =
        ["resources", "compiler", "surefire"].map(|name| plugin(&format!("maven-{name}-plugin"))).concat();
    let level = "<properties><maven.compiler.source>8</maven.compiler.source>\
                 <maven.compiler.target>8</maven.compiler.target></properties>";
    pom("core", &format!("{level}{dependencies}<build><plugins>{plugins}</plugins></build>"))
}

#[test]
fn maven_runs_a_test_offline() {
    let project = maven_project(JUNIT);
    let case =
        Case::new(&[("core/pom.xml", &project), (SOURCE, SHOP)]).broken_by(SOURCE, "items[0]", "items[1]");
    let log = case.verified_by(case.suspects("cd core && mvn test", &[TEST]).env("HOME", case.outside("")));
    assert!(log.contains("at shop.Shop.price(Shop.java:3)"), "{log}");
}

#[test]
fn gradle_runs_a_test_offline_in_place_of_its_wrapper() {
    let script = "apply plugin: 'java'\n\
        dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }\n";
    let files = [
        ("settings.gradle", "include 'core'\n"),
        ("core/build.gradle", script),
        ("gradlew", ""),
        (SOURCE, SHOP),
    ];
    let case = Case::new(&files).broken_by(SOURCE, "items[0]", "items[1]");
    let log = case.verified_by(case.suspects("./gradlew test", &[TEST]));
    assert!(log.contains("at shop.Shop.price(Shop.java:3)"), "{log}");
}
