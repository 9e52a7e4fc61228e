//! Cancelling, deadlines, targets, progress, and bounds on memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tercet::prelude::*;
use tercet::{Phase, Progress, Stop};

use crate::scripted::{autoregressive, refused, scripted};
use crate::workflow::*;

/// A standard normal that cancels `token` at its call number `last`.
fn cancelling<'a>(calls: &'a AtomicUsize, last: usize, token: &'a CancelToken) -> impl Target {
    density_fn(1, move |x, gradient| {
        if calls.fetch_add(1, Relaxed) == last {
            token.cancel();
        }
        gradient[0] = -x[0];
        -0.5 * x[0] * x[0]
    })
}

#[test]
fn a_cancelled_run_returns_promptly_with_a_prefix_of_each_chain() {
    let run = nuts().seed(1).warmup(200).draws(40_000).threads(1);
    let whole =
        run.sample(&cancelling(&AtomicUsize::new(0), usize::MAX, &CancelToken::new())).unwrap();
    for last in [1_000, 60_000] {
        let (calls, token) = (AtomicUsize::new(0), CancelToken::new());
        let (path, stream) = (scratch("cancelled"), scratch("cancelled.csv"));
        let run = run.clone().stream_to(&stream);
        let target = cancelling(&calls, last, &token);
        let stopped = run.clone().cancel_on(&token).checkpoint(&path).sample(&target);
        // No chain makes more than one further transition.
        assert!(calls.load(Relaxed) < last + 100, "{calls:?}");
        match stopped {
            Ok(fit) => {
                assert!(last > 1_000 && is_prefix(fit.draws(), whole.draws()));
                assert_eq!(fit.stop(), Some(Stop::Cancelled));
                assert!(!fit.is_reliable() && fit.summary().to_string().contains("incomplete"));
                assert_same(&Fit::load(&path).unwrap(), &fit);
                let text = std::fs::read_to_string(&stream).unwrap();
                assert_eq!(text.matches('\n').count(), fit.draws().total() + 1);
            }
            Err(error) => assert!(last == 1_000 && matches!(error, Error::Incomplete { .. })),
        }
        assert_same(&run.resume(&target, &path).unwrap(), &whole);
    }
}

#[test]
fn a_deadline_keeps_the_draws_of_chains_that_share_a_thread() {
    let run = nuts().seed(1).threads(1).thin(20);
    let endless = run.clone().draws(4_000_000).deadline(Duration::from_millis(600));
    let fit = endless.sample(&schools()).unwrap();
    assert_eq!(fit.stop(), Some(Stop::Deadline));
    assert_eq!(fit.draws(), run.draws(fit.draws().total()).sample(&schools()).unwrap().draws());
    let none = nuts().deadline(Duration::ZERO).sample(&schools());
    assert!(matches!(none, Err(Error::Incomplete { stop: Stop::Deadline })));
}

#[test]
fn watching_changes_no_draw() {
    let watched = nuts().seed(1).threads(1).cancel_on(&CancelToken::new()).on_progress(|_| ());
    let watched = watched.deadline(Duration::MAX).checkpoint(scratch("watched"));
    let fit = watched.checkpoint_every(Duration::from_micros(500)).sample(&schools()).unwrap();
    assert_same(&fit, &nuts().seed(1).sample(&schools()).unwrap());
}

#[test]
fn progress_rises_to_the_totals_of_the_fit() {
    let slow = scripted(1, |chain| {
        std::thread::sleep(Duration::from_micros(500));
        chain.values[0] = crate::scripted::normal(&mut chain.rng);
    });
    let reports = Arc::new(Mutex::new(Vec::<Progress>::new()));
    let shared = reports.clone();
    let run = Run::new(slow).draws(1_600).threads(2);
    run.on_progress(move |progress| shared.lock().unwrap().push(*progress)).sample(&()).unwrap();
    let reports = reports.lock().unwrap();
    let (last, before) = reports.split_last().unwrap();
    assert_eq!((last.phase, last.draws, last.goal), (Phase::Done, 1_600, 1_600));
    assert!(reports.is_sorted_by_key(|report| report.draws));
    let full = before.iter().find(|report| report.ess.is_some() && report.time_left.is_some());
    let line = full.unwrap().to_string();
    assert!(
        ["Sampling [", "/1600", "0 divergent", "ESS", "left"]
            .iter()
            .all(|part| line.contains(part))
    );
}

#[test]
fn a_target_ess_lengthens_or_shortens_the_run() {
    let run = Run::new(autoregressive(2, 0.8)).seed(1);
    let long = run.clone().target_ess(30_000).sample(&()).unwrap();
    assert!(long.is_reliable() && long.is_complete() && long.summary().min_ess() >= 30_000.0);
    let short = run.clone().target_ess(50).draws(100_000).sample(&()).unwrap();
    assert!(short.summary().min_ess() >= 50.0 && short.draws().total() < 4_000);
    assert_eq!(short.stop(), Some(Stop::TargetEss));
    assert_eq!(run.clone().target_ess(1_000).draws(800).sample(&()).unwrap().draws().total(), 800);
    assert_eq!(refused(run.target_ess(0).sample(&())), "target_ess");
}

#[test]
fn kept_variables_stay_in_memory_while_all_are_streamed() {
    let (path, run) = (scratch("streamed.csv"), nuts().seed(1).draws(320));
    let whole = run.sample(&schools()).unwrap();
    let some = run.clone().keep(["theta[2]", "mu"]).stream_to(&path).sample(&schools()).unwrap();
    assert_eq!(some.draws().names(), ["mu", "theta[2]"]);
    assert_eq!(some.draws(), &whole.draws().select(["mu", "theta[2]"]).unwrap());
    assert!(some.notes().iter().any(|note| note.contains("2 of 10")));
    #[cfg(feature = "tables")]
    assert_eq!(Fit::read_csv([&path]).unwrap().draws(), whole.draws());
    assert_eq!(run.clone().keep(["theta"]).sample(&schools()).unwrap().draws().names().len(), 8);
    assert_says(run.keep(["thetta"]).sample(&schools()), "`thetta`");
}
