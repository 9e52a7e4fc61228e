//! The `tercet` binary, as a user runs it.

use std::fs;
use std::process::Command;

use crate::workflow::scratch;

const PENGUINS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/penguins.csv");
const FIT: [&str; 5] =
    ["fit", "body_mass_g ~ flipper_length_mm + sex + (1 | year)", PENGUINS, "--seed", "1"];

fn command(parts: &[&[&str]]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tercet"));
    command.args(parts.concat());
    command
}

/// Standard output and standard error of a run that must end with `status`.
#[track_caller]
fn tercet(parts: &[&[&str]], status: i32) -> [String; 2] {
    let output = command(parts).output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{}", texts.concat());
    texts
}

#[test]
fn a_kept_run_is_summarised_predicted_from_and_never_overwritten_unasked() {
    let folder = scratch("command-run");
    let (run, file) =
        (folder.to_str().unwrap(), |name: &str| folder.join(name).to_str().unwrap().to_owned());
    let (csv, out) = (&["--format", "csv"][..], &["--engine", "gibbs", "--out", run][..]);
    let [table, words] = tercet(&[&FIT, out, csv], 0);
    assert!(
        table.starts_with("name,mean,sd,q5,q50,q95,mcse_mean,ess_bulk,ess_tail,rhat\nIntercept,")
    );
    assert_eq!(table.lines().count(), 1 + 8);
    assert!(
        words.contains("Dropped 11 of 344 rows") && words.contains("sigma ~ half_normal("),
        "{words}"
    );
    assert_eq!(fs::read_to_string(file("summary.csv")).unwrap(), table);
    assert!(fs::read_to_string(file("report.html")).unwrap().contains("sex[male]"));
    assert_eq!(tercet(&[&["summary", &file("draws.csv")], csv], 0)[0], table);

    let draws = fs::read(file("draws.csv")).unwrap();
    assert!(tercet(&[&FIT, out], 2)[1].contains("--force"));
    tercet(&[&["fit", "mass ~ 1", PENGUINS, "--force"], out], 2);
    assert_eq!(fs::read(file("draws.csv")).unwrap(), draws);

    fs::write(
        file("new.csv"),
        "sex;year;flipper_length_mm\nmale;2007;200,5\nNA;2007;1\nmale;2030;200,5\n",
    )
    .unwrap();
    let [json, _] =
        tercet(&[&["predict", run, &file("new.csv"), "--format", "json", "--expected"]], 0);
    let rows = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["summary"];
    assert_eq!(rows[1]["name"], "body_mass_g[3]");
    assert!(rows[1]["sd"].as_f64().unwrap() > 2.0 * rows[0]["sd"].as_f64().unwrap());

    assert!(tercet(&[&FIT, out, &["--force", "--draws", "40"]], 3)[0].contains("NOT RELIABLE"));
    assert!(fs::exists(file("new.csv")).unwrap());
    let [extended, _] = tercet(&[&["resume", run, "--draws", "8000"], csv], 0);
    assert_eq!(extended, tercet(&[&FIT, &out[..2], &["--draws", "8000"], csv], 0)[0]);
}

#[test]
fn bad_input_exits_2_and_prints_nothing_on_standard_output() {
    for arguments in [
        &["fit", "body_mass_g ~ sx", PENGUINS][..],
        &["fit", "y ~ x", "no such file.csv"],
        &["fit", "body_mass_g ~ sex", PENGUINS, "--family", "gamma"],
        &["fit", "body_mass_g ~ sex", PENGUINS, "--draws", "0"],
        &["resume", "no such run"],
        &["summary", PENGUINS],
        &[],
    ] {
        let [output, words] = tercet(&[arguments], 2);
        assert!(output.is_empty() && !words.is_empty());
    }
    assert!(tercet(&[&["fit", "--help"]], 0)[0].contains("Examples:"));
}

#[test]
fn the_engines_agree_on_a_linear_regression() {
    let [text, _] =
        tercet(&[&["compare", "body_mass_g ~ flipper_length_mm * species"], &FIT[2..]], 0);
    assert!(
        text.contains("NUTS and Gibbs agree") && text.contains("CAVI approximately agrees"),
        "{text}"
    );
}

#[cfg(unix)]
#[test]
fn an_interrupt_keeps_the_draws() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let folder = scratch("command-interrupt");
    let run = folder.to_str().unwrap();
    let mut long = command(&[&FIT, &["--draws", "5000000", "--engine", "gibbs", "--out", run]]);
    let mut child = long.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let output = BufReader::new(child.stdout.take().unwrap());
    // The handler is in place before the first checkpoint, and sampling takes most of a minute.
    while !folder.join("fit.tercet").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    std::thread::sleep(std::time::Duration::from_secs(1));
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let verdict = output.lines().map(Result::unwrap).collect::<String>();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(verdict.contains("NOT RELIABLE"), "{verdict}");
    let saved = tercet::Fit::load(folder.join("fit.tercet")).unwrap();
    assert_eq!(tercet::Fit::read_csv([folder.join("draws.csv")]).unwrap().draws(), saved.draws());
}
