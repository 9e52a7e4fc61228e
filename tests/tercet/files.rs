//! Draws written as CSV.

use proptest::prelude::*;
use tercet::{Draws, Error};

use crate::scripted::{refused, seeded};

fn write_and_read(file: &str, draws: &Draws) -> Vec<Vec<String>> {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(file);
    draws.write_csv(&path).unwrap();
    let reader = csv::ReaderBuilder::new().has_headers(false).from_path(path).unwrap();
    reader.into_records().map(|record| record.unwrap().iter().map(String::from).collect()).collect()
}

#[test]
fn rows_are_indexed_from_one_and_names_stay_text() {
    let names = ["m[1,2]", "a,\"b\nc", "=1+1"].map(String::from).to_vec();
    let chains = vec![vec![0.5; 6], vec![1.0, 2.0, 3.0, 4.0, f64::NAN, f64::NEG_INFINITY]];
    let records = write_and_read("names.csv", &Draws::new(names, chains).unwrap());
    assert_eq!(records[0], [".chain", ".iteration", ".draw", "m[1,2]", "a,\"b\nc", "'=1+1"]);
    assert_eq!(records[3], ["2", "1", "3", "1.0", "2.0", "3.0"]);
    assert_eq!(records[4..], [["2", "2", "4", "4.0", "NaN", "-inf"]]);
}

#[test]
fn ragged_chains_clashing_names_and_unwritable_paths_are_errors() {
    let draws = |name: &str, chains| Draws::new(vec![name.into()], chains);
    assert_eq!(refused(draws("x", vec![vec![1.0], vec![1.0, 2.0]])), "chains");
    assert_eq!(refused(draws("x", Vec::new())), "chains");
    assert!(matches!(draws(".draw", vec![vec![1.0]]), Err(Error::DuplicateName { .. })));
    let folder = env!("CARGO_TARGET_TMPDIR");
    let error = draws("x", vec![vec![1.0]]).unwrap().write_csv(folder).unwrap_err();
    assert!(error.to_string().contains(folder), "{error}");
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn numbers_read_back_bit_for_bit(mut values in prop::collection::vec(any::<f64>(), 100)) {
        values.extend([1.0 / 3.0, 1_000_000_000.25, 5e-324, -0.0, f64::MAX]);
        let draws = Draws::new(vec!["x".into()], vec![values.clone()]).unwrap();
        let records = write_and_read("numbers.csv", &draws);
        let read = records[1..].iter().map(|record| record[3].parse::<f64>().unwrap().to_bits());
        prop_assert!(read.eq(values.iter().map(|value| value.to_bits())));
    }
}
