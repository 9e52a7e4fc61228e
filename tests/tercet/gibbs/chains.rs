//! Saving a chain, and changing a found plan.

use tercet::CancelToken;
use tercet::engines::gibbs_plan;
use tercet::gibbs::{Block, GibbsError, State, Variable};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::validate::Comparison;

use super::{LEVEL, assert_passes, build, gibbs, groups, normals, rng};

/// It has hidden labels and weights, tuned slices, a discrete parameter and a NUTS block.
fn with_count_prior(mean: f64) -> Model {
    build(|m| {
        let site = m.dimension("site", ["north", "south", "east"]);
        let tau = m.param("tau", HalfNormal::new(1.0));
        let u = m.params("u", site, Normal::new(0.0, tau));
        let shape = m.params("shape", 2, Gamma::with_rate(5.0, 2.0));
        let count = m.param("count", Poisson::new(mean));
        m.derived("double", u * 2.0);
        let components =
            [Normal::new(u.at(groups(9, 3, 1)), 1.0), StudentT::new(3.0, u.at(0), 2.0)];
        m.observe("y", Mixture::new([0.7, 0.3], components), [0.0; 9]);
        m.observe("t", Weibull::with_scale(shape, count + 1.0), [1.0; 2]);
    })
}

fn data() -> Vec<(String, Vec<f64>)> {
    with_count_prior(6.0).simulate(&mut rng(1)).unwrap().observed
}

fn mixed_model() -> Model {
    with_count_prior(6.0).with_data(data()).unwrap()
}

#[test]
fn a_restored_chain_repeats_the_original_bit_for_bit() {
    let (plan, mut rng) = (gibbs_plan(&mixed_model()).unwrap(), rng(1));
    let mut original = Gibbs::default().warm_up(&plan, 0, 200, &mut rng).unwrap();
    (0..7).try_for_each(|_| original.step(&mut rng)).unwrap();
    let (saved, mut copy) = (original.save(), plan.clone());
    let [mut rng, mut same_rng] = [2, 2].map(super::rng);
    assert!(matches!(copy.restore(&saved[1..]), Err(GibbsError::SavedLength)));
    assert_eq!(copy.save(), plan.save());
    copy.restore(&saved).unwrap();
    for _ in 0..50 {
        original.step(&mut rng).and(copy.step(&mut same_rng)).unwrap();
        assert_eq!(original.save(), copy.save());
    }
}

#[test]
fn draws_have_the_models_names_and_do_not_depend_on_threads() {
    let model = mixed_model();
    let [one, two] =
        [1, 2].map(|threads| gibbs().threads(threads).draws(50).sample(&model).unwrap());
    assert_eq!(one.draws().names(), model.names());
    assert!(one.draws().rows().eq(two.draws().rows()));
    assert!(one.draws().rows().all(|row| row[7] == 2.0 * row[1]));
}

/// A Metropolis step on the model's own density, which knows nothing of any labels.
#[derive(Clone)]
struct Metropolis(Variable, Model);

impl Block for Metropolis {
    fn description(&self) -> String {
        "uniform proposal".into()
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.0]
    }

    fn reads(&self) -> Vec<Variable> {
        Vec::new()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let fit = |state: &State| {
            self.1.log_likelihood(state.values()).map(|terms| terms.iter().sum::<f64>())
        };
        let (before, value) = (fit(state)?, state[self.0][0]);
        state[self.0][0] = rng.random();
        if fit(state)? - before < rng.random::<f64>().ln() {
            state[self.0][0] = value;
        }
        Ok(())
    }
}

#[test]
fn a_users_block_that_ignores_hidden_labels_keeps_the_posterior() {
    let model = build(|m| {
        let theta = m.param("theta", Uniform::new(0.0, 1.0));
        let mu = m.param("mu", Normal::new(0.0, 1.0));
        let components = [Normal::new(mu, 1.0), Normal::new(0.0, 1.0)];
        m.observe("y", Mixture::new([theta, 1.0 - theta], components), normals(20, 1));
    });
    let mut sweep = gibbs_plan(&model).unwrap();
    sweep.replace(Metropolis(sweep.state().variable("theta").unwrap(), model.clone())).unwrap();
    let own = gibbs().draws(40_000).sample(&sweep).unwrap();
    let nuts = Run::new(Nuts::default()).seed(2).draws(40_000).sample(&model).unwrap();
    assert_passes(
        &Comparison::default().level(LEVEL).against_draws(own.draws(), nuts.draws()).unwrap(),
    );
    assert_eq!(sweep.to_string().matches(": enumeration").count(), 2, "{sweep}");
}

#[test]
fn an_extended_run_equals_the_uninterrupted_one_and_another_prior_is_refused() {
    let path = std::env::temp_dir().join(format!("tercet-gibbs-{}.fit", std::process::id()));
    let model = mixed_model();
    let run = || gibbs().warmup(100).thin(1);
    run().draws(80).checkpoint(&path).sample(&model).unwrap();
    let other = run().draws(200).resume(&with_count_prior(7.0).with_data(data()).unwrap(), &path);
    let extended = run().draws(200).resume(&model, &path);
    std::fs::remove_file(&path).unwrap();
    let whole = run().draws(200).sample(&model).unwrap();
    assert!(extended.unwrap().draws().rows().eq(whole.draws().rows()));
    assert!(other.unwrap_err().to_string().contains("a prior"));
}

#[test]
fn a_cancelled_warm_up_returns_at_once() {
    let token = CancelToken::new();
    token.cancel();
    let outcome = gibbs().warmup(1_000_000_000).cancel_on(&token).sample(&mixed_model());
    assert!(matches!(outcome, Err(Error::Incomplete { .. })), "{outcome:?}");
}
