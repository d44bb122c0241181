use std::fs;
use std::process::Command;

use arrow_array::cast::AsArray;
use bytefusion_kernels::bytes::{Patterns, byte_stats, file_type};

use super::search::found;
use super::stats::field;
use crate::columns::binary;
use crate::executor;
use crate::outside::{path, read};

#[test]
#[ignore = "needs outside data, and the program ent"]
fn statistics_are_those_that_ent_prints() {
    let files: Vec<_> =
        fs::read_dir(path("corpus")).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(files.len() >= 10);
    for file in files {
        let printed = Command::new("ent").arg("-t").arg(&file).output().expect("ent").stdout;
        let printed = String::from_utf8(printed).unwrap();
        let cells: Vec<f64> =
            printed.lines().nth(1).unwrap().split(',').map(|cell| cell.parse().unwrap()).collect();
        let stats = byte_stats(&mut executor(), &binary([fs::read(&file).unwrap()])).unwrap();
        let columns = [
            ("length", 1),
            ("entropy", 2),
            ("chi_square", 3),
            ("mean", 4),
            ("serial_correlation", 6),
        ];
        for (name, column) in columns {
            let ours = field(stats.as_struct(), name)[0].unwrap();
            assert!((ours - cells[column]).abs() < 1e-6, "{name} of {file:?}: {ours}, {printed}");
        }
    }
}

#[test]
#[ignore = "needs outside data"]
fn real_files_are_named_and_found_inside_others() {
    let cover = read("corpus/alice29.txt");
    for (file, name) in [
        ("corpus/fireworks.jpeg", "image/jpeg"),
        ("encoding/char-dataset/None/sample-1.gif", "image/gif"),
        ("encoding/char-dataset/None/sample-1.png", "image/png"),
        ("encoding/char-dataset/None/sample-1.xlsx", "application/zip"),
    ] {
        let types = file_type(&mut executor(), &binary([read(file), cover.clone()])).unwrap();
        assert!(types.as_string::<i32>().iter().flatten().eq([name, "application/octet-stream"]));
        let hidden = binary([[cover.clone(), read(file)].concat()]);
        let first = found(&hidden, Patterns::built_in()).remove(0).unwrap().remove(0);
        assert_eq!(first, (cover.len() as i64, name.to_owned()));
    }
}
