//! Tests verification with `--test` in Python projects.

use std::path::PathBuf;

use inquest_tests::{Call, in_repository, tool};

use super::{Case, assert_explains, path_with, write};

pub(super) const PROJECT: &str = "[project]\nname = 'my-shop'\ndynamic = ['version']\nscripts.shop = 'shop:main'\n\
                       [tool.hatch.build.hooks.vcs]\nversion-file = 'src/shop/_version.py'\n";
const SHOP: &str = "import importlib.metadata\nimport tax\nfrom ._version import __version__\n\
                    importlib.metadata.version('my-shop')\n\
                    def price(item):\n    return item['price'] * tax.RATE\n\
                    def main():\n    price({'price': 1})\n";
pub(super) const CHECK: (&str, &str) = ("check.py", "import shop\nshop.price({'price': 1})\n");

pub(super) fn shop(project: &str) -> Case {
    let files = [("pyproject.toml", project), ("src/shop/__init__.py", SHOP), (".gitignore", ".venv")];
    Case::new(&files).broken_by("src/shop/__init__.py", "item['price']", "item['cost']")
}

/// Creates a virtual environment with the package `tax` in the clone, and returns its `site-packages`.
fn environment(case: &Case) -> PathBuf {
    tool("python3", ["-m", "venv", "--without-pip", ".venv"]).dir(case.repo.path()).text();
    let library = case.repo.path().join(".venv/lib").read_dir().unwrap().next().unwrap().unwrap();
    let packages = library.path().join("site-packages");
    write(&packages, &[("tax.py", "RATE = 2\n")]);
    packages
}

fn activated(case: &Case, call: Call) -> Call {
    let environment = case.repo.path().join(".venv");
    call.env("PATH", path_with(&environment.join("bin"))).env("VIRTUAL_ENV", environment)
}

#[test]
fn an_editable_install_resolves_to_the_commit_under_test() {
    let case = shop(PROJECT);
    write(&environment(&case), &[("shop.pth", case.repo.path().join("src").to_str().unwrap())]);
    for (backend, test) in [("", "python check.py"), ("landlock", "shop")] {
        let call = activated(&case, case.suspects(test, &[CHECK])).env("INQUEST_SANDBOX", backend);
        assert!(case.verified_by(call).contains("KeyError: 'cost'"));
    }
}

#[test]
fn an_installed_copy_is_never_used_for_the_commit_under_test() {
    let case = shop(PROJECT);
    let installed = [
        ("shop/__init__.py", "def price(item): pass\n"),
        ("shop_extras.py", ""),
        ("my_shop-9.dist-info/RECORD", "shop/__init__.py,,\nshop_extras.py,,\n"),
    ];
    write(&environment(&case), &installed);
    case.verified_by(activated(&case, case.suspects("python check.py", &[CHECK])));
    let extras = activated(&case, case.suspects("python -c 'import shop_extras'", &[]));
    assert_explains(extras, "this commit has no module named");
}

#[test]
fn packages_come_from_the_users_site_and_pythonpath_and_a_missing_one_is_named() {
    let case = shop(PROJECT);
    let call = || case.suspects("python check.py", &[CHECK]).env("VIRTUAL_ENV", "");
    assert_explains(call(), "Python cannot import `tax`");
    write(&case.outside("library"), &[("tax.py", "RATE = 2\n")]);
    case.verified_by(call().env("PYTHONPATH", case.outside("library")));

    let of_user = |call: Call| call.env("PYTHONUSERBASE", case.outside("user")).env("PATH", "/usr/bin:/bin");
    let site = of_user(tool("python3", ["-c", "import site; print(site.getusersitepackages())"])).text();
    write(site.trim().as_ref(), &[("tax.py", "RATE = 2\n")]);
    case.verified_by(of_user(call()));
}

#[test]
fn pytest_prints_a_traceback_that_inquest_can_read() {
    let case = shop(PROJECT);
    write(&case.outside("library"), &[("tax.py", "RATE = 2\n")]);
    let test = ("tests/test_price.py", "import shop\ndef test_price():\n    shop.price({'price': 1})\n");
    let call = case.suspects("pytest tests", &[test]).env("PYTHONPATH", case.outside("library"));
    let call = call.env("PATH", path_with(&in_repository("target/tools/python/bin"))).env("VIRTUAL_ENV", "");
    assert!(case.verified_by(call).contains("shop/__init__.py\", line 6, in price"));
}

#[test]
fn an_extension_module_is_compiled_for_each_commit() {
    let setup = "from setuptools import Extension, setup\nsetup(name='shop', ext_modules=[Extension('shop', ['shop.c'])])\n";
    let module = "#include <Python.h>\n\
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, \"shop\"};\n\
        PyMODINIT_FUNC PyInit_shop(void) {\n\
            PyObject *module = PyModule_Create(&definition);\n\
            PyModule_AddIntConstant(module, \"price\", 3);\n\
            return module;\n\
        }\n";
    let case = Case::new(&[("setup.py", setup), ("shop.c", module)]).broken_by("shop.c", "3", "4");
    case.verified_by(
        case.suspects("python check.py", &[("check.py", "import shop\nassert shop.price == 3\n")]),
    );
}
