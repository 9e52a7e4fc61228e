//! Many data sets in one call, and long data on several threads.

use std::time::Duration;

use tercet::prelude::*;

/// The posterior mean is a quarter of the data's sum, with sd 0.5.
fn mean_of(y: [f64; 3]) -> Model {
    let m = Model::builder();
    m.observe("y", Normal::new(m.param("mu", Normal::new(0, 1)), 1), y);
    m.build().unwrap()
}

fn same_draws(a: &Fit, b: &Fit) -> bool {
    a.draws().rows().eq(b.draws().rows())
}

#[test]
fn each_data_set_gets_its_own_posterior_and_a_bad_one_spoils_no_other() {
    let value = |set: usize| if set == 4 { f64::NAN } else { (set / 2) as f64 };
    let sets = || (0..12).map(|set| [("y", [value(set); 3])]);
    let (model, run) = (mean_of([0.0; 3]), Run::new(Nuts::default()).seed(1));
    let [one, three] = [1, 3].map(|count| run.clone().threads(count).sample_each(&model, sets()));
    let (one, three) = (one.unwrap(), three.unwrap());
    assert!(matches!(one[4], Err(Error::Model(_))));
    for set in (0..12).filter(|&set| set != 4) {
        let fit = one[set].as_ref().unwrap();
        let mu = fit.summary().get("mu").unwrap();
        // A correct sampler exceeds |z| = 5 in some set for 1 seed in 10⁵.
        assert!((mu.mean - 0.75 * value(set)).abs() < 5.0 * mu.mcse_mean, "set {set}: {mu:?}");
        assert!(same_draws(fit, three[set].as_ref().unwrap()));
        let alone = run.clone().seed(fit.seed()).sample(&mean_of([value(set); 3])).unwrap();
        assert!(same_draws(fit, &alone));
    }
    assert!(!same_draws(one[0].as_ref().unwrap(), one[1].as_ref().unwrap()));
}

#[test]
fn a_panic_a_stop_or_a_single_file_is_an_error() {
    let each = |run: Run<Nuts>| {
        let target = |set| if set == 1 { panic!("no data") } else { Ok(mean_of([1.0; 3])) };
        run.draws(160).sample_each_with(0..2, target, |fit, _| Ok(fit.draws().total()))
    };
    let run = || Run::new(Nuts::default());
    assert!(matches!(each(run()).unwrap()[..], [Ok(160), Err(Error::Panic { .. })]));
    let token = CancelToken::new();
    token.cancel();
    for stopped in [run().cancel_on(&token), run().deadline(Duration::ZERO)] {
        assert!(
            each(stopped).unwrap().iter().all(|fit| matches!(fit, Err(Error::Incomplete { .. })))
        );
    }
    assert!(matches!(each(run().checkpoint("x")), Err(Error::Setting { name: "checkpoint", .. })));
}

#[test]
fn draws_from_long_data_do_not_depend_on_the_threads() {
    let x: Vec<f64> = (0..20_000).map(|row| f64::from(row).sin()).collect();
    let y: Vec<bool> = (0..20_000).map(|row| row % 3 == 0).collect();
    let m = Model::builder();
    m.observe("y", Bernoulli::logit(m.param("slope", Normal::new(0, 1)) * m.value(x)), y);
    let (model, run) =
        (m.build().unwrap(), Run::new(Nuts::default()).seed(1).chains(24).draws(480));
    let [one, five] = [1, 5].map(|count| run.clone().threads(count).sample(&model).unwrap());
    assert!(same_draws(&one, &five));
}
