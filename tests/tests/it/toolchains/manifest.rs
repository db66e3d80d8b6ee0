//! Tests `inquest init`, `inquest doctor project` and the settings of a manifest.

use inquest_tests::inquest;

use super::Case;

const MAKEFILE: &str = "shop: shop.c\ncheck: shop\n\t./shop\n";

#[test]
fn init_writes_a_manifest_whose_test_proves_the_culprit() {
    let files = [("app/Makefile", MAKEFILE), ("app/shop.c", "int main(void) { return 0; }\n")];
    let case = Case::new(&files).broken_by("app/shop.c", "return 0", "return 1");
    let project_test =
        || case.in_clone(inquest(["suspects", "-", "--good", "v1", "--project-test"])).stdin("shop");
    case.verified_by(project_test());

    let init = || case.in_clone(inquest(["init"]));
    assert!(init().text().contains("make"));
    let text = std::fs::read_to_string(case.repo.path().join("inquest.toml")).unwrap();
    for line in ["workdir = \"app\"", "build = \"make --keep-going\"", "test = \"make check\""] {
        assert!(text.lines().any(|found| found == line), "{text}");
    }
    assert!(init().fails_with(1).contains("--force"));
    init().arg("--force").text();
    case.repo.commit("Add the manifest", &[]);
    case.verified_by(project_test());

    let empty = Case::new(&[("README", "")]);
    assert!(empty.in_clone(inquest(["init"])).fails_with(1).contains("no build system"));
}

#[test]
fn doctor_says_what_the_project_lacks() {
    let case = Case::new(&[("Makefile", MAKEFILE), ("shop.c", "int main(void) { return 0; }\n")]);
    let doctor = || case.in_clone(inquest(["doctor", "project"]));
    assert!(doctor().text().contains("builds in the sandbox"));
    case.repo.edit("Use a library", "shop.c", "int main", "#include <vendor/rates.h>\nint main");
    let ran = doctor().run();
    assert!(ran.code == Some(1) && ran.stdout.contains("The header `vendor/rates.h` is missing"), "{ran:?}");
}

#[test]
fn the_build_the_run_command_and_the_variables_take_effect_in_the_working_directory() {
    let manifest = "program = 'shop'\nworkdir = \"it's\"\nbuild = 'cp \"$SOURCE\" built'\nrun = 'grep built -e'\n\
                    test = 'test -f built && inquest-run \"$WANTED\"'\n\
                    [env]\nSOURCE = 'the price'\nWANTED = 'right; $x'\n";
    let files = [("inquest.toml", manifest), ("it's/the price", "right; $x")];
    let case = Case::new(&files).broken_by("it's/the price", "right", "wrong");
    case.verified_by(
        case.in_clone(inquest(["suspects", "-", "--good", "v1", "--project-test"])).stdin("price"),
    );
    case.verified_by(case.suspects("test -f inquest.toml && inquest-run right", &[]));
    case.verified_by(
        case.suspects("test ! -f \"it's/built\" && grep right it*/the*", &[]).arg("--build").arg(""),
    );
}
