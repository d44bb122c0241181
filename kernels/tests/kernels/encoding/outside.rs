//! Against labelled files in the folder that `BYTEFUSION_TEST_DATA` names, and against Python.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use bytefusion_kernels::Choice;
use bytefusion_kernels::encoding::{Encoding, Method, Source, to_utf8};

use super::texts::characters;
use super::{detect, strings};
use crate::columns::binary;
use crate::executor;
use crate::outside::{json_lines, path, unhex};

#[test]
#[ignore = "needs outside data"]
fn every_case_gets_an_expected_name() {
    let cases = json_lines("encoding/cases.jsonl");
    assert!(cases.len() >= 39);
    for case in cases {
        let found = detect(&binary([unhex(&case["hex"])]), Method::Auto)[0];
        let listed = |key: &str| {
            case[key].as_array().map(|names| names.iter().any(|name| name.as_str() == found))
        };
        let right = listed("forbidden").map_or(listed("expected").unwrap(), |forbidden| !forbidden);
        assert!(right, "{}: {found:?}", case["id"]);
    }
}

#[test]
#[ignore = "needs outside data"]
fn labelled_files_in_known_encodings_give_their_text() {
    let (mut paths, mut encodings) = (Vec::new(), Vec::new());
    let entries = |path: PathBuf| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    for set in ["char-dataset", "uchardet"] {
        for path in entries(path("encoding").join(set)).flat_map(entries) {
            let labelled = if set == "uchardet" { &path } else { path.parent().unwrap() };
            let label = labelled.file_name().unwrap().to_str().unwrap();
            let label = label.replace(".be", "be").replace("None", "binary");
            if let Ok(encoding) = label.split('.').next().unwrap().parse::<Encoding>() {
                encodings.push(Some(Source::Given(encoding)));
                paths.push(path);
            }
        }
    }
    assert!(paths.len() >= 600, "{}", paths.len());
    let values = binary(paths.iter().map(|path| fs::read(path).unwrap()));
    let [found, wanted] = [Source::Detected.into(), Choice::Each(&encodings)]
        .map(|source| strings(&to_utf8(&mut executor(), &values, source).unwrap()));
    let wrong: Vec<_> =
        (0..paths.len()).filter(|&row| found[row] != wanted[row]).map(|row| &paths[row]).collect();
    // Statistics may be wrong, but hardly ever about a whole file.
    assert!(wrong.len() * 500 <= paths.len(), "{wrong:?}");
}

/// For each argument, the characters of all bytes under the first of its names that Python knows.
const PYTHON_TABLES: &str = "
import json, sys
def table(names):
    for name in names.split():
        try:
            return [bytes([byte]).decode(name, 'replace') for byte in range(256)]
        except LookupError:
            pass
print(json.dumps([table(names) for names in sys.argv[1:]]))
";

#[test]
#[ignore = "needs Python"]
fn python_knows_every_name_and_agrees_on_the_pages_outside_the_encoding_standard() {
    // The first is iso-8859-8 with another text direction, and the detector never gives it. The
    // second has its name from IANA, and Python has no codec for it.
    let lacking = ["iso-8859-8-i", "cesu-8", "binary"];
    let is_wanted = |encoding: &Encoding| !lacking.contains(&encoding.name());
    let encodings: Vec<_> = Encoding::all().filter(is_wanted).collect();
    let names = encodings.iter().map(|encoding| {
        [encoding.name()].into_iter().chain(encoding.aliases()).collect::<Vec<_>>().join(" ")
    });
    let output = Command::new("python3").args(["-c", PYTHON_TABLES]).args(names).output().unwrap();
    let tables: Vec<Option<Vec<String>>> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(tables.len(), encodings.len());
    for (encoding, table) in encodings.into_iter().zip(tables) {
        let table = table.unwrap_or_else(|| panic!("Python does not know {encoding:?}"));
        if encoding.id() > 40 {
            assert_eq!(characters(encoding), table, "{encoding:?}");
        }
    }
}
