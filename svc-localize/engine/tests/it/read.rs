//! Tests the reader of GZoltar matrices.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use inquest_localize_engine::{LoadedSpectra, Spectra, read_spectra};

const MATRIX: &str = "1 1 0 -\n1 0 1 +\n";
const NAMES: &str = "a.c#1\np$C#m(int,int):2\na.c#3\n";

pub(crate) const SAVES: [fn(&str) -> Vec<u8>; 9] = [
    |text| text.replace('\n', ",\n").into(),
    |text| text.replace(' ', "\t").into(),
    |text| text.into(),
    gzip,
    |text| text.replace('\n', "\r\n").into(),
    |text| text.replace('\n', "\r").into(),
    |text| text.trim_end().into(),
    |text| format!("\u{feff}\n{}", text.replace('\n', "  \n\n")).into(),
    |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
];

fn read(files: &[(&str, &[u8])], inputs: &[&str]) -> Result<Spectra, String> {
    read_with(files, inputs, &[]).map(|loaded| loaded.spectra)
}

/// Writes the files into a directory, and reads the named inputs from it. The directory is removed from error messages.
pub(crate) fn read_with(
    files: &[(&str, &[u8])],
    inputs: &[&str],
    failing: &[&str],
) -> Result<LoadedSpectra, String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let inputs: Vec<_> = inputs.iter().map(|input| directory.path().join(input)).collect();
    read_spectra(&inputs, &failing.iter().map(|name| name.to_string()).collect::<Vec<_>>())
        .map_err(|error| error.to_string().replace(&format!("{}/", directory.path().display()), ""))
}

fn read_pair(matrix: impl AsRef<[u8]>, names: impl AsRef<[u8]>) -> Result<Spectra, String> {
    read(&[("matrix", matrix.as_ref()), ("spectra", names.as_ref())], &["matrix", "spectra"])
}

fn read_directory(tests: &str) -> Result<Spectra, String> {
    let names = format!("name\n{NAMES}");
    let files =
        [("sfl/txt/matrix.txt", MATRIX), ("sfl/txt/spectra.csv", &names), ("sfl/txt/tests.csv", tests)];
    read(&files.map(|(name, text)| (name, text.as_bytes())), &[""])
}

#[track_caller]
fn assert_is_sample(spectra: &Spectra) {
    assert_eq!(spectra.names(), NAMES.lines().collect::<Vec<_>>());
    assert_eq!((spectra.covered_by(0), spectra.covered_by(1)), (&[0, 1][..], &[0, 2][..]));
    assert_eq!((spectra.failing_tests(), spectra.passing_count()), (&[0][..], 1));
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn files_read_alike_however_they_were_saved() {
    for save in SAVES {
        assert_is_sample(&read_pair(save(MATRIX), save(NAMES)).unwrap());
    }
    assert_is_sample(&read_pair(MATRIX, "\"name\"\na.c#1\n\"p$C#m(int,int):2\"\na.c#3").unwrap());
}

#[test]
fn wide_rows_read_alike_with_any_blanks() {
    let names: String = (0..23).map(|column| format!("e{column}\n")).collect();
    let row: String = (0..23).map(|column| if column % 3 == 0 { "1 " } else { "0 " }).collect();
    let spectra =
        read_pair(format!("{row}-\n{}+\n", row.replacen("0 0 1 0 0 1", "0 0 1 0 0  1", 1)), names).unwrap();
    assert!((0..2).all(|row| spectra.covered_by(row) == [0, 3, 6, 9, 12, 15, 18, 21]));
}

#[test]
fn the_two_files_may_come_in_either_order() {
    assert_is_sample(&read_pair(NAMES, MATRIX).unwrap());
}

#[test]
fn a_gzoltar_directory_gives_the_tests_their_names() {
    let tests = "name,outcome,runtime,stacktrace\nT#add[1, 2],FAIL,5,Error: a,b\n\tat T.add\nT#sub,PASS,3,\n";
    let spectra = read_directory(tests).unwrap();
    assert_is_sample(&spectra);
    assert_eq!(spectra.tests()[0].name, "T#add[1, 2]");
}

#[test]
fn a_list_of_tests_must_agree_with_the_matrix() {
    assert_eq!(
        read_directory("b,PASS\n").unwrap_err(),
        "sfl/txt/tests.csv lists 1 tests, but sfl/txt/matrix.txt has 2 rows"
    );
    assert_eq!(
        read_directory("a,FAIL\nb,FAIL\n").unwrap_err(),
        "sfl/txt/matrix.txt, line 2: sfl/txt/tests.csv gives \"b\" the opposite outcome"
    );
}

#[test]
fn repeated_names_stay_apart() {
    assert_eq!(read_pair(MATRIX, "a\nb\na\n").unwrap().names(), ["a", "b", "a (2)"]);
}

#[test]
fn a_bad_matrix_is_refused_with_its_cause() {
    let endless = "0 ".repeat(9_000_000);
    for (matrix, expected) in [
        ("1 1 0 -\r\n1 0 +\r\n", "matrix, line 2: the row has 2 cells, but spectra names 3 elements"),
        ("1 1 0 -\n1 0", "matrix, line 2: the row does not end with + (passed) or - (failed)"),
        ("1 7 0 -\n", "matrix, line 1: cell 2 is \"7\""),
        ("1 1 0 - 1\n", "matrix, line 1: cell 4 is \"-\""),
        ("", "the spectra hold no test"),
        ("TN:\nSF:a.c\n", "spectra is neither coverage nor results"),
        (&endless, "matrix, line 1: the line exceeds the limit"),
    ] {
        let error = read_pair(matrix, NAMES).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    assert_eq!(read_pair(&gzip(MATRIX)[..20], NAMES).unwrap_err(), "cannot read matrix");
}

#[test]
fn wrong_inputs_are_named() {
    let files = [("m", MATRIX.as_bytes()), ("a.json", b"{}")];
    for (inputs, expected) in [
        (&["m"][..], "one file is not enough"),
        (&["m", "m"], "both files are matrices"),
        (&["m", "absent"], "cannot read absent"),
        (&["a.json"], "a.json is JSON, but not"),
        (&[""], "holds no matrix, coverage or results"),
    ] {
        let error = read(&files, inputs).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
