//! Reading tables, and draws from them.

use std::path::PathBuf;

use proptest::prelude::*;
use tercet::files::Table;
use tercet::prelude::*;

use crate::scripted::seeded;
use crate::workflow::*;

fn file(name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// The second column.
fn numbers(name: &str, bytes: impl AsRef<[u8]>) -> Result<(String, Vec<Option<f64>>), Error> {
    let (table, mut numbers) = (Table::read(file(name, bytes))?, Vec::new());
    table.for_each_row(|row| row.number(1).map(|number| numbers.push(number)))?;
    Ok((table.names()[1].clone(), numbers))
}

#[test]
fn tables_read_alike_however_they_were_saved() {
    let plain = "id,Größe\n1,1234.5\n2,-0.25\n3,NA\n";
    let utf16 = format!("\u{feff}{}", plain.replace(',', "\t"));
    let forms: [Vec<u8>; 8] = [
        plain.into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        plain.chars().map(|latin| latin as u8).collect(),
        "id;Größe\n1;1.234,5\n2;-0,25\n3;\n".into(),
        "Survey,\n,\nid,Größe\n1,\"1,234.5\"\n\n2,\u{2212}0.25\n3,#N/A\n,\n".into(),
        "id , Größe \n 1 , 1234.5\n2, -0.25 \n3, null\n".into(),
        "# made today\nid,Größe\n1,1234.5\n# a remark\n2,-0.25\n3,NaN".into(),
    ];
    for form in forms {
        let wanted = ("Größe".to_owned(), vec![Some(1234.5), Some(-0.25), None]);
        assert_eq!(
            numbers("form.csv", &form).unwrap(),
            wanted,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }
}

#[test]
fn a_doubtful_cell_or_row_is_named() {
    let read = |text: &str| numbers("doubt.csv", text);
    assert_says(read("a,b\n1,2\n\n3,oops\n"), "line 4: `oops` in column `b` is not a number");
    assert_says(read("a,b\n1,\"1,234\"\n2,7\n"), "thousands separator");
    assert_says(read("a;b\n1;1.234\n2;7\n"), "thousands separator");
    assert_says(read("a;b\n1;1.5\n2;2,5\n3;4\n"), "line 3");
    assert_says(read("a,b,c\n1,2,3\n4,5,6\n7,8"), "line 4: it has 2 cells");
    assert_says(read(""), "no header");
}

#[test]
fn odd_names_and_numbers_survive_a_write_and_a_read() {
    let names = ["m[2,3]", "a,\"b", "<script>", "=1+1", "'=2", "Sepal.Length", "dose0.5", "x;y"];
    let row = [1.0 / 3.0, 1_000_000_000.25, 5e-324, f64::MAX, -0.0, f64::NEG_INFINITY, 1.234, 7.0];
    let draws = Draws::new(names.map(String::from).to_vec(), vec![row.repeat(3); 2]).unwrap();
    let path = scratch("odd.csv");
    draws.write_csv(&path).unwrap();
    assert_eq!(Fit::read_csv([&path]).unwrap().draws(), &draws);
}

#[test]
fn the_csv_of_format_version_1_still_reads() {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1");
    let read = Fit::read_csv([folder.join("draws.csv")]).unwrap();
    assert_eq!(read.draws(), Fit::load(folder.join("fit.tercet")).unwrap().draws());
}

#[test]
fn cmdstan_files_lose_their_warm_up_and_keep_their_statistics() {
    let head = "# method = sample (Default)\n#     num_samples = 2\n#     num_warmup = 1\n\
                #     save_warmup = true\n#     thin = 1 (Default)\n#   max_depth = 3\n\
                lp__,treedepth__,divergent__,mu,m.1.2,m.2.1\n-9,1,1,99,99,99\n\
                # Adaptation terminated\n# 1.5, 2, 3\n-1,3,0,0.5,12,21\n";
    let whole = file("stan-1.csv", format!("{head}-2,2,1,1.5,inf,nan\n# \n#  Elapsed Time: 1 s\n"));
    let fit = Fit::read_csv([&whole, &whole]).unwrap();
    assert_eq!(fit.draws().names(), ["mu", "m[1,2]", "m[2,1]"]);
    assert_eq!(*fit.column("mu").unwrap(), [0.5, 1.5, 0.5, 1.5]);
    assert_eq!(*fit.statistics().column("hit_max_depth").unwrap(), [1.0, 0.0, 1.0, 0.0]);
    assert!(fit.divergences() == 2 && fit.is_complete());
    let spoilt = file("stan-4.csv", format!("{head}#DIV/0!,2,1,1.5,0,0\n"));
    assert_says(Fit::read_csv([spoilt]), "`#DIV/0!` in column `lp__`");
    let padded = file("stan-5.csv", format!("{head}{}", "-2,2,1,1.5,0,0\n".repeat(2)));
    assert_says(Fit::read_csv([padded]), "3 draws where its comments say 2");
    let killed = Fit::read_csv([whole.clone(), file("stan-2.csv", head)]).unwrap();
    assert!(killed.draws().total() == 2 && !killed.is_complete());
    assert_says(Fit::read_csv([whole, file("stan-3.csv", "a\n1\n")]), "not the first file's");
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn draws_of_any_shape_read_back(
        (chains, length, width) in (1..4_usize, 1..5_usize, 1..5_usize),
        values in prop::collection::vec(prop_oneof![any::<f64>(), (-5_000..5_000).prop_map(|n| f64::from(n) / 1e3)], 48),
    ) {
        let names = (0..width).map(|column| format!("v[{column},1]")).collect();
        let chains = values.chunks(length * width).take(chains).map(<[f64]>::to_vec).collect();
        let (draws, path) = (Draws::new(names, chains).unwrap(), scratch("shapes.csv"));
        draws.write_csv(&path).unwrap();
        prop_assert!(Fit::read_csv([&path]).unwrap().draws() == &draws);
    }

    #[test]
    fn no_text_makes_the_reader_panic(text in "[a1.,;\"#\t\r\n é-]{0,40}") {
        let path = file("noise.csv", text);
        match Fit::read_csv([&path]) {
            Ok(fit) => prop_assert!(fit.summary().rows().len() > 0),
            Err(error) => prop_assert!(error.to_string().contains("noise.csv")),
        }
    }
}
