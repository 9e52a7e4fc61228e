//! Checkpoints, saved fits, and starting from earlier tuning.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use proptest::prelude::*;
use tercet::Stop;
use tercet::files::{FORMAT_VERSION, FileProblem};
use tercet::nuts::Tuning;
use tercet::prelude::*;
use tercet::rand::RngExt;

use crate::scripted::{autoregressive, seeded};
use crate::workflow::*;

/// Makes `first` draws, extends them to `second`, and compares with one run of `second`.
fn check_extension<T: Sync, E: Engine<T> + Clone + Sync>(run: Run<E>, target: &T, file: &str) {
    let path = scratch(file);
    run.clone().seed(3).draws(200).checkpoint(&path).sample(target).unwrap();
    let extended = run.clone().draws(900).threads(1).resume(target, &path).unwrap();
    assert_same(&extended, &run.clone().seed(3).draws(900).sample(target).unwrap());
    assert_same(&run.resume(target, &path).unwrap(), &extended);
    assert_same(&Fit::load(&path).unwrap(), &extended);
}

#[test]
fn an_extended_run_equals_the_uninterrupted_one() {
    check_extension(nuts(), &schools(), "extend-schools");
    check_extension(nuts().chains(11).thin(3).keep(["tau"]), &schools(), "extend-odd");
    check_extension(Run::new(Gibbs::default()), &schools(), "extend-gibbs");
    check_extension(nuts(), &walk(10, 1.0), "extend-dense");
    check_extension(nuts().chains(2), &walk(70, 1e-3), "extend-wide");
    // It takes no snapshots, so it starts again from its seed.
    check_extension(Run::new(autoregressive(2, 0.5)), &(), "extend-scripted");
}

#[test]
fn rounds_that_thinned_and_gave_up_go_on_as_if_the_budget_had_been_larger() {
    let (path, target) = (scratch("rounds"), walk(3, 1.0));
    let slow = Run::new(Nuts::default().max_depth(1).step_size(0.15)).quiet().seed(2).warmup(50);
    let first = slow.clone().budget(9_000).checkpoint(&path).sample(&target).unwrap();
    assert!(first.warnings().iter().any(|warning| matches!(warning, Warning::BudgetSpent { .. })));
    let whole = slow.clone().budget(40_000).sample(&target).unwrap();
    assert_same(&slow.clone().budget(40_000).resume(&target, &path).unwrap(), &whole);

    let (path, small) = (scratch("thinned"), slow.memory(400_000).budget(40_000));
    let thinned = small.clone().checkpoint(&path).sample(&target).unwrap();
    assert!(thinned.notes().iter().any(|note| note.contains("within memory")));
    assert_same(&small.resume(&target, &path).unwrap(), &thinned);
}

#[test]
fn resuming_makes_no_second_warm_up() {
    let (path, calls) = (scratch("no-warmup"), std::sync::atomic::AtomicUsize::new(0));
    let target = density_fn(1, |x, gradient| {
        calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        gradient[0] = -x[0];
        -0.5 * x[0] * x[0]
    });
    nuts().warmup(500).draws(40).checkpoint(&path).sample(&target).unwrap();
    calls.store(0, std::sync::atomic::Ordering::Relaxed);
    nuts().resume(&target, &path).unwrap();
    // The fingerprint's three points, and each chain's position.
    assert_eq!(calls.into_inner(), 3 + 4);
}

const CHILD: &str = "TERCET_TEST_CHECKPOINT";

fn long_run<E>(engine: E) -> Run<E> {
    let run = Run::new(engine).quiet().seed(5).warmup(1_500).thin(12).draws(4_000);
    run.checkpoint_every(Duration::from_millis(2))
}

/// The process that the tests below kill, or starve of disk.
#[test]
#[ignore = "other tests run it"]
fn child_run() {
    let Some(path) = std::env::var_os(CHILD).map(std::path::PathBuf::from) else { return };
    let (model, stream) = (schools(), path.with_extension("csv"));
    let whole = match path.ends_with("gibbs") {
        true => long_run(Gibbs::default()).stream_to(stream).checkpoint(&path).sample(&model),
        false => long_run(Nuts::default()).stream_to(stream).checkpoint(&path).sample(&model),
    };
    if let Err(Error::Unsaved { fit, cause }) = whole {
        assert!(is_prefix(
            fit.draws(),
            long_run(Nuts::default()).sample(&schools()).unwrap().draws()
        ));
        println!("unsaved with {} draws: {cause}", fit.draws().total());
    }
}

fn child(path: &Path, shell: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("{shell} exec \"$0\" \"$@\"")])
        .arg(std::env::current_exe().unwrap());
    command.args(["--exact", "resume::child_run", "--ignored", "--nocapture"]).env(CHILD, path);
    command
}

#[cfg(unix)]
#[test]
fn a_run_killed_at_twenty_random_moments_resumes_to_identical_draws() {
    kill_and_resume(Nuts::default(), "nuts");
    kill_and_resume(Gibbs::default(), "gibbs");
}

#[cfg(unix)]
fn kill_and_resume(engine: impl Engine<Model> + Sync, name: &str) {
    let (model, clock, stream) = (schools(), Instant::now(), scratch("whole.csv"));
    let whole = long_run(&engine).stream_to(&stream).checkpoint(scratch("whole"));
    let whole = whole.sample(&model).unwrap();
    let (mut span, mut cut_short) = (clock.elapsed(), 0);
    let mut rng = Setup::default().stream(0);
    while cut_short < 20 {
        let path = scratch(name);
        let mut running = child(&path, "").stdout(Stdio::null()).spawn().unwrap();
        while !path.exists() {
            assert!(running.try_wait().unwrap().is_none() || path.exists(), "no checkpoint");
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(span.mul_f64(rng.random()));
        running.kill().unwrap();
        running.wait().unwrap();
        match Fit::load(&path) {
            Ok(fit) if fit.is_complete() => span = span.mul_f64(0.8),
            _ => cut_short += 1,
        }
        let resumed = Run::new(&engine).quiet().stream_to(path.with_extension("csv"));
        let resumed = resumed.resume(&model, &path).unwrap();
        assert_same(&resumed, &whole);
        assert!(
            std::fs::read(path.with_extension("csv")).unwrap() == std::fs::read(&stream).unwrap()
        );
    }
}

#[cfg(unix)]
#[test]
fn a_file_that_cannot_grow_leaves_the_last_checkpoint_and_the_draws() {
    let path = scratch("starved");
    let output = child(&path, "trap '' XFSZ; ulimit -f 600;").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("unsaved with"), "{text}");
    assert!(std::fs::read(path.with_extension("csv")).unwrap().ends_with(b"\n"));
    let resumed = nuts().stream_to(path.with_extension("csv")).resume(&schools(), &path).unwrap();
    assert_same(&resumed, &long_run(Nuts::default()).sample(&schools()).unwrap());
}

#[test]
fn a_checkpoint_that_cannot_be_replaced_stays_and_the_draws_come_back_in_the_error() {
    let (path, other) = (scratch("blocked"), scratch("rescued"));
    let blocker = scratch("blocked.partial");
    let first = nuts().seed(1).draws(160).checkpoint(&path).sample(&schools()).unwrap();
    std::fs::create_dir(blocker).unwrap();
    let Err(Error::Unsaved { fit, .. }) = nuts().draws(800).resume(&schools(), &path) else {
        panic!("the write did not fail");
    };
    assert_same(&Fit::load(&path).unwrap(), &first);
    fit.save(&other).unwrap();
    assert_same(&fit, &nuts().seed(1).draws(800).sample(&schools()).unwrap());
    assert_same(&nuts().resume(&schools(), &other).unwrap(), &fit);

    assert_says(nuts().checkpoint(scratch("none").join("run")).sample(&schools()), "cannot write");
    assert_says(nuts().checkpoint(&path).sample(&schools()), "may hold another run");
}

#[test]
fn another_model_or_setting_is_refused_by_name() {
    let (built, by_hand, plain) = (scratch("built"), scratch("by-hand"), scratch("plain"));
    nuts().seed(1).draws(64).checkpoint(&built).sample(&schools()).unwrap();
    let mut effects = EFFECTS;
    effects[7] = effects[7].next_up();
    assert_says(nuts().resume(&schools_with(&effects, 5.0), &built), "the data `y` has changed");
    assert_says(nuts().resume(&schools_with(&EFFECTS, 5.001), &built), "a prior");
    assert_says(nuts().resume(&walk(10, 1.0), &built), "`x[1]` where it had `mu`");
    assert_says(Run::new(autoregressive(2, 0.5)).resume(&(), &built), "made by NUTS");
    assert_says(nuts().seed(2).resume(&schools(), &built), "`seed`");
    assert_says(nuts().chains(3).resume(&schools(), &built), "`chains`");
    let same = schools_with(&effects, 5.0).with_data([("y", &EFFECTS)]).unwrap();
    nuts().chains(16).resume(&same, &built).unwrap().save(&plain).unwrap();

    nuts().draws(64).checkpoint(&by_hand).sample(&walk(3, 1.0)).unwrap();
    assert_says(nuts().resume(&walk(3, 1.0 + 1e-7), &by_hand), "at the stored points");
    let rounded = nuts().draws(128).resume(&walk(3, 1.0 + 1e-14), &by_hand).unwrap();
    assert!(rounded.notes().iter().any(|note| note.contains("another build or CPU")));

    nuts().draws(64).sample(&schools()).unwrap().save(&plain).unwrap();
    assert_says(nuts().resume(&schools(), &plain), "no `checkpoint`");
}

#[test]
fn a_density_that_changed_only_where_the_chains_are_is_refused() {
    let far = |bump: f64| {
        density_fn(1, move |x, gradient| {
            gradient[0] = 100.0 - x[0];
            -0.5 * (x[0] - 100.0).powi(2) + if x[0] > 50.0 { bump } else { 0.0 }
        })
    };
    let path = scratch("far");
    nuts().seed(1).draws(64).checkpoint(&path).sample(&far(0.0)).unwrap();
    assert_says(nuts().resume(&far(1.0), &path), "a different model");
}

fn problem(name: &str, bytes: &[u8]) -> FileProblem {
    let path = scratch(name);
    std::fs::write(&path, bytes).unwrap();
    match Fit::load(&path) {
        Err(Error::Read { problem, .. }) => problem,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

const VERSION_1: &[u8] = include_bytes!("../fixtures/version-1/checkpoint.tercet");

#[test]
fn a_newer_version_and_another_kind_of_file_are_refused() {
    let mut newer = VERSION_1.to_vec();
    newer[8] = FORMAT_VERSION as u8 + 1;
    assert!(matches!(problem("newer", &newer), FileProblem::NewerVersion(_)));
    assert!(matches!(problem("foreign", b".chain,x\n1,2\n"), FileProblem::Foreign));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_cut_or_flipped_bit_is_refused(at in 0..VERSION_1.len(), bit in 0..8) {
        prop_assert!(matches!(problem("cut", &VERSION_1[..at]), FileProblem::CutOff(_)));
        let mut flipped = VERSION_1.to_vec();
        flipped[at] ^= 1_u8 << bit;
        prop_assert!(!matches!(problem("flipped", &flipped), FileProblem::Io(_)));
    }
}

#[test]
fn files_of_format_version_1_still_open_and_resume() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1");
    let fit = Fit::load(folder.join("fit.tercet")).unwrap();
    let text = std::fs::read_to_string(folder.join("draws.csv")).unwrap();
    let cells = text.lines().skip(1).flat_map(|line| line.split(',').skip(3));
    assert!(
        cells.map(|cell| cell.parse::<f64>().unwrap()).eq(fit.draws().rows().flatten().copied())
    );
    assert_eq!(
        (fit.seed(), fit.draws().total(), fit.draws().names()),
        (1, 20, &schools().names()[..])
    );

    let path = scratch("version-1");
    std::fs::write(&path, VERSION_1).unwrap();
    let resumed = nuts().draws(8_000).resume(&schools(), &path).unwrap();
    assert!(is_prefix(fit.draws(), resumed.draws()));
    // The mean of mu is 1.656 by quadrature. A right sampler is 4.5 errors off once in 10^5.
    let mu = resumed.column("mu").unwrap();
    assert!((mu.mean() - 1.656).abs() < 4.5 * mu.mcse_mean(), "{}", mu.mean());
}

#[test]
fn a_stopped_run_saves_its_verdict_and_resumes() {
    let (path, token) = (scratch("stopped"), CancelToken::new());
    token.cancel();
    let stopped = nuts().seed(4).cancel_on(&token).checkpoint(&path).sample(&schools());
    assert!(matches!(stopped, Err(Error::Incomplete { stop: Stop::Cancelled })));
    assert_says(Fit::load(&path), "resume it");
    assert_same(
        &nuts().resume(&schools(), &path).unwrap(),
        &nuts().seed(4).sample(&schools()).unwrap(),
    );
}

#[test]
fn a_new_run_starts_from_saved_tuning() {
    let (path, model) = (scratch("tuned"), schools());
    nuts().seed(1).sample(&model).unwrap().save(&path).unwrap();
    let earlier = Fit::load(&path).unwrap();
    let tuned = nuts().seed(2).tuning_from(&earlier).unwrap();
    let again = tuned.clone().warmup(0).sample(&model).unwrap();
    let [old, new] = [&earlier, &again].map(|fit| fit.tuning::<Tuning>().unwrap());
    assert_eq!((old.step_size, &old.metric, 0), (new.step_size, &new.metric, new.iterations));
    // The centred model mixes this well only in the coordinates that the first warm-up found.
    assert!(again.is_reliable() && again.draws().total() < 10_000, "{}", again.summary());
    let shifted = EFFECTS.map(|effect| effect + 1.0);
    assert!(tuned.sample(&schools_with(&shifted, 5.0)).unwrap().is_reliable());
    assert_says(tuned.sample(&walk(3, 1.0)), "long");
}
