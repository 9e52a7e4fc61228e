//! Approximations through the front door.

mod peers;

use tercet::cavi::{Approximation, Normals};
use tercet::engines::Assessment;
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::StandardNormal;
use tercet::validate::Calibration;

/// Varying intercepts in 40 groups, with Gaussian or binary outcomes.
fn intercepts(is_binary: bool) -> Model {
    let noise: Vec<f64> =
        stream(1, Purpose::Simulation, 0).sample_iter(StandardNormal).take(4_040).collect();
    let (x, group) =
        (&noise[..2_000], (0..2_000).map(|row| f64::from(row % 40)).collect::<Vec<_>>());
    let y = (0..2_000)
        .map(|row| 0.3 + 0.5 * x[row] + 0.6 * noise[4_000 + row % 40] + noise[2_000 + row]);
    let m = Model::builder();
    let beta = m.params("beta", 2, StudentT::new(3.0, 0.0, 2.5));
    let sd = m.param("sd", HalfStudentT::new(3.0, 2.5));
    let effects = m.derived("effects", sd * m.params("z", 40, Normal::new(0.0, 1.0)));
    let predictor = beta.at(0) + beta.at(1) * x + effects.at(group);
    if is_binary {
        m.observe(
            "y",
            Bernoulli::logit(predictor),
            y.map(|y| f64::from(y > 0.0)).collect::<Vec<_>>(),
        );
    } else {
        m.observe(
            "y",
            Normal::new(predictor, m.param("sigma", HalfCauchy::new(1.0))),
            y.collect::<Vec<_>>(),
        );
    }
    m.build().unwrap()
}

fn run(engine: impl Engine<Model> + Sync, model: &Model) -> Fit {
    Run::new(engine).seed(1).draws(40_000).sample(model).unwrap()
}

/// At these lengths the Monte Carlo error is under a fifth of each bound.
#[test]
fn coefficients_and_effects_are_within_a_tenth_of_an_sd_of_nuts() {
    for model in [intercepts(false), intercepts(true)] {
        let nuts = run(NutsFrom::new(Nuts::default(), Cavi::default()), &model);
        let cavi = run(Cavi::default(), &model);
        assert!(nuts.is_reliable(), "{}", nuts.summary());
        assert!(cavi.notes()[0].contains("q(beta, sd*z) [jointly normal]"), "{:?}", cavi.notes());
        for fit in [cavi, run(Advi::default(), &model), run(Advi::full_rank(), &model)] {
            assert!(fit.has_converged(), "{}", fit.summary());
            for name in ["beta[1]", "beta[2]", "effects[1]", "effects[40]"] {
                let (found, exact) =
                    (fit.summary().get(name).unwrap(), nuts.summary().get(name).unwrap());
                let is_near = (found.mean - exact.mean).abs() < 0.1 * exact.sd
                    && (found.sd / exact.sd - 1.0).abs() < 0.15;
                assert!(is_near, "{name}: {found:?} against {exact:?} by {:?}", fit.notes());
            }
        }
    }
}

fn correlated(correlation: f64) -> impl Target {
    density_fn(2, move |x, gradient| {
        let rate = (1.0 - correlation * correlation).recip();
        gradient.copy_from_slice(&[
            rate * (correlation * x[1] - x[0]),
            rate * (correlation * x[0] - x[1]),
        ]);
        0.5 * (x[0] * gradient[0] + x[1] * gradient[1])
    })
}

#[test]
fn a_poor_fit_has_a_caveat_an_exact_one_has_none_and_neither_is_a_failure_to_converge() {
    // Pareto k tends to the correlation; with 100,000 draws its standard error is 0.07.
    let poor = Run::new(Advi::mean_field().check_draws(100_000))
        .seed(1)
        .sample(&correlated(0.9999))
        .unwrap();
    assert!(poor.has_converged() && !poor.is_reliable());
    assert!(poor.summary().to_string().contains("Pareto k is"));
    assert!(poor.tuning::<Approximation<Normals>>().unwrap().is_converged());

    for seed in 0..20 {
        let assessment = Assessment::of(&Advi::default().seed(seed).fit(&correlated(0.9)).unwrap());
        assert!(assessment.is_reliable() && assessment.efficiency.unwrap() > 0.999, "{assessment}");
    }
    let cut =
        Run::new(Advi::default().max_iterations(1)).seed(1).sample(&intercepts(true)).unwrap();
    assert!(!cut.has_converged() && !cut.warnings()[0].is_caveat());
}

#[test]
fn every_method_gives_the_same_draws_on_any_number_of_threads() {
    fn check(engine: impl Engine<Model> + Sync) {
        let model = intercepts(true);
        let [one, three] = [1, 3].map(|threads| {
            Run::new(&engine).seed(1).draws(200).threads(threads).sample(&model).unwrap()
        });
        assert!(one.draws().rows().eq(three.draws().rows()) && one.notes() == three.notes());
    }
    check(Cavi::default());
    check(Advi::default());
    check(Advi::full_rank());
    check(Pathfinder::default());
    check(LaplaceApproximation::default());
}

#[test]
fn any_approximation_starts_nuts_but_not_one_that_has_its_own_start() {
    let fit = Run::new(NutsFrom::new(Nuts::default(), Pathfinder::default()))
        .seed(1)
        .sample(&correlated(0.9))
        .unwrap();
    let estimate = fit.summary().get("x[1]").unwrap();
    // Beyond 4.5 standard errors for 1 seed in 10⁵.
    assert!(fit.is_reliable() && estimate.mean.abs() < 4.5 * estimate.mcse_mean);
    let engine = NutsFrom::new(Nuts::default().start([0.0; 2]), Advi::default());
    assert!(
        Run::new(engine)
            .sample(&correlated(0.0))
            .unwrap_err()
            .to_string()
            .contains("leave them out")
    );
}

/// Where the family holds the posterior, its draws are calibrated; fully factorised they are not.
#[test]
fn calibration_passes_the_joint_factor_and_fails_the_full_factorisation() {
    let m = Model::builder();
    let beta = m.params("beta", 2, Normal::new(0.0, 3.0));
    m.observe("y", Normal::new(beta.at(0) + beta.at(1) * [4.0, 5.0, 6.0], 1.0), [0.0; 3]);
    let model = m.build().unwrap();
    let passes = |cavi: Cavi| {
        let run = Run::new(cavi.check_draws(100)).seed(1);
        Calibration::default().replications(200).test(&run, &model).unwrap().verdict().passed()
    };
    assert!(passes(Cavi::default()));
    assert!(!passes(Cavi::default().factorization(tercet::cavi::Factorization::Full)));
}

#[test]
fn a_cancelled_fit_says_so_and_a_finished_one_keeps_its_elbo_trace() {
    let (model, token) = (intercepts(false), tercet::CancelToken::default());
    token.cancel();
    let cavi = Run::new(Cavi::default()).cancel_on(&token).sample(&model);
    let advi = Run::new(Advi::default()).cancel_on(&token).sample(&model);
    for fit in [cavi, advi] {
        assert!(matches!(fit, Err(Error::Incomplete { .. })), "{:?}", fit.err());
    }
    let fit = Run::new(Cavi::default()).seed(0).sample(&model).unwrap();
    assert_eq!(fit.elbo_trace(), Cavi::default().fit(&model).unwrap().trace);
}

#[test]
fn uneven_weights_are_a_caveat_whatever_their_pareto_k() {
    let mut fit = Advi::default().fit(&correlated(0.0)).unwrap();
    // A posterior that is uniform on a tenth of the approximation: its weights are bounded.
    fit.log_ratios = (0..2_000).map(|draw| if draw % 10 == 0 { 0.0 } else { -30.0 }).collect();
    let assessment = Assessment::of(&fit);
    assert!(assessment.pareto_k.unwrap() < 0.5 && assessment.warnings[0].is_caveat());
    assert!(assessment.to_string().contains("worth only 10%"), "{assessment}");
}
