//! Prior and posterior prediction. Each check of a moment allows 4.5 standard errors, which right
//! draws exceed once in 10^5.

use tercet::prelude::*;

use crate::workflow::*;

#[track_caller]
fn assert_moment(draws: &Draws, function: impl FnMut(&[f64]) -> f64, truth: f64) {
    let column = draws.map(function);
    let (mean, error) = (column.mean(), column.mcse_mean());
    assert!((mean - truth).abs() < 4.5 * error, "{mean} is not {truth} within {error}");
}

/// Group effects with sd 2 under noise with sd 1.
fn groups(labels: &[&str], rows: &[usize], y: &[f64]) -> Model {
    let m = Model::builder();
    let effect = m.params("effect", m.dimension("group", labels), Normal::new(0.0, 2.0));
    let mean = m.derived("mean", effect.at(rows));
    m.observe("y", Normal::new(mean, 1.0), y);
    m.build().unwrap()
}

fn fitted() -> Fit {
    nuts().seed(1).draws(16_000).sample(&groups(&["a", "b"], &[0, 1], &[5.0, -5.0])).unwrap()
}

#[test]
fn the_prior_predictive_has_the_moments_of_the_model() {
    let model = groups(&["a"], &[0, 0], &[0.0; 2]);
    let draws = Predictor::new(&model).seed(1).prior(20_000).unwrap();
    assert_eq!(draws.names(), ["effect[a]", "mean[1]", "mean[2]", "y[1]", "y[2]"]);
    assert_moment(&draws, |draw| draw[3] * draw[3], 5.0);
    assert_moment(&draws, |draw| draw[3] * draw[4], 4.0);
}

#[test]
fn old_groups_are_matched_by_label_and_a_new_one_comes_from_the_prior() {
    let next = groups(&["new", "b"], &[0, 0, 1], &[0.0; 3]);
    let predictor = Predictor::new(&next).new_groups("group", ["new"]);
    let (fit, draws) = (fitted(), predictor.posterior(&fitted()).unwrap());
    assert_moment(&draws, |y| y[0] * y[0], 5.0);
    assert_moment(&draws, |y| y[0] * y[1], 4.0);
    // Given y = -5, the effect of b is normal with mean -4 and variance 0.8.
    assert_moment(&draws, |y| y[2], -4.0);
    assert_moment(&draws, |y| (y[2] + 4.0).powi(2), 1.8);
    let means = predictor.clone().keep(["mean"]).posterior(&fit).unwrap();
    assert_eq!(means.column("mean[3]").unwrap(), fit.column("effect[b]").unwrap());
    assert_eq!(predictor.thin(3).posterior(&fit).unwrap().get(5, 2), draws.get(5, 6));
    let redrawn = Predictor::new(&next).redraw("effect").posterior(&fit).unwrap();
    assert_moment(&redrawn, |y| y[2] * y[2], 5.0);
}

#[test]
fn a_typo_is_an_error_and_never_a_draw_from_the_prior() {
    let (fit, next) = (fitted(), groups(&["A", "b"], &[0, 1], &[0.0; 2]));
    let predictor = || Predictor::new(&next);
    assert_says(fit.predict(&next), "no `effect[A]`; correct the label");
    assert_says(predictor().new_groups("groop", ["A"]).posterior(&fit), "`groop`");
    assert_says(
        predictor().new_groups("group", ["A", "b"]).posterior(&fit),
        "`effect[b]` is declared new",
    );
    assert_says(predictor().redraw("efect").posterior(&fit), "`efect`");
    assert_says(fit.predict(&schools()), "no `mu`");

    let m = Model::builder();
    m.params("theta", 3, Normal::new(0.0, 1.0));
    let fit = nuts().draws(64).sample(&schools()).unwrap();
    assert_says(fit.predict(&m.build().unwrap()), "the fit has `theta[4]`");
}

#[test]
fn new_rows_of_a_multivariate_prior_are_drawn_but_part_of_a_joint_one_is_refused() {
    let build = |labels: &[&str], is_joint: bool| {
        let m = Model::builder();
        let (group, ones) = (m.dimension("group", labels), vec![1.0; labels.len()]);
        if is_joint {
            m.param("share", Dirichlet::new(&ones));
            m.label("share", group);
        } else {
            m.params("share", group, Dirichlet::new([1.0, 2.0, 5.0]));
        }
        m.build().unwrap()
    };
    let predict = |is_joint| {
        let fit = nuts().seed(1).draws(4_000).sample(&build(&["a", "b"], is_joint)).unwrap();
        let next = build(&["a", "b", "c"], is_joint);
        Predictor::new(&next).new_groups("group", ["c"]).keep(["share"]).posterior(&fit)
    };
    assert_moment(&predict(false).unwrap(), |share| share[8], 5.0 / 8.0);
    assert_says(predict(true), "its prior is joint");
}

#[test]
fn predictions_differ_between_chains_but_not_between_thread_counts() {
    let (model, fit) = (schools(), nuts().seed(1).draws(160).sample(&schools()).unwrap());
    let noise = Predictor::new(&model).keep(["theta[1]", "y[1]"]).posterior(&fit).unwrap();
    let mut noise: Vec<f64> = noise.map(|draw| draw[1] - draw[0]).into();
    noise.sort_by(f64::total_cmp);
    assert!(noise.windows(2).all(|pair| pair[1] - pair[0] > 1e-9));
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| fit.predict(&model).unwrap())
    };
    assert!(on(1) == on(2) && on(1) == on(8));
    assert!(matches!(
        Predictor::new(&groups(&["a"], &[0; 99_999], &[0.0; 99_999])).prior(1 << 29),
        Err(Error::OutOfMemory { .. })
    ));
}
