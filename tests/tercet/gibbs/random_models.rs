//! Whatever plan a random model gets keeps its posterior.
//!
//! The models mix conjugate forms with near misses, in every role that a variable can have.

use proptest::prelude::{ProptestConfig, prop_assert, proptest};
use proptest::test_runner::RngSeed;
use tercet::model::builder::Builder;
use tercet::model::distribution::Distribution;
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::validate::Invariance;

use super::updates::Planned;
use super::{build, plan, rng};

/// Every expression is a scalar or has this many values.
const SIZE: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Real,
    Positive,
    Share,
    Switch,
}

struct Maker<'m> {
    m: &'m Builder,
    rng: Stream,
    known: Vec<(Sort, Expr<'m>)>,
}

impl<'m> Maker<'m> {
    fn pick(&mut self, options: usize) -> usize {
        self.rng.random_range(0..options)
    }

    fn data(&mut self, sort: Sort) -> Expr<'m> {
        let values = [0; SIZE].map(|_| match sort {
            Sort::Real => self.rng.random_range(-1.5..1.5),
            Sort::Positive => self.rng.random_range(0.5..1.5),
            Sort::Share => self.rng.random_range(0.2..0.8),
            Sort::Switch => f64::from(self.rng.random::<bool>()),
        });
        if self.pick(2) == 0 { self.m.value(values) } else { self.m.value(values[0]) }
    }

    fn leaf(&mut self, sort: Sort) -> Expr<'m> {
        let own: Vec<_> =
            self.known.iter().filter(|each| each.0 == sort).map(|each| each.1).collect();
        if own.is_empty() || self.pick(6) == 0 {
            return self.data(sort);
        }
        let chosen = own[self.pick(own.len())];
        match (chosen.shape().size(), self.pick(4)) {
            (SIZE, 0) => chosen.at([0; SIZE].map(|_| self.pick(SIZE))),
            (SIZE, 1) if sort != Sort::Switch => chosen.at(self.leaf(Sort::Switch)),
            _ => chosen,
        }
    }

    fn real(&mut self, depth: usize) -> Expr<'m> {
        let Some(less) = depth.checked_sub(1) else { return self.leaf(Sort::Real) };
        match self.pick(12) {
            0..3 => self.real(less) + self.real(less),
            3 => self.real(less) * self.data(Sort::Real),
            4 | 5 => self.leaf(Sort::Real) * self.positive(),
            6 => self.leaf(Sort::Real) * self.leaf(Sort::Real),
            7 => self.real(less) - self.leaf(Sort::Positive),
            8 => self.leaf(Sort::Switch) * self.real(less),
            9 => self.real(less).mean().sin() + self.leaf(Sort::Real),
            _ => self.leaf(Sort::Real),
        }
    }

    fn positive(&mut self) -> Expr<'m> {
        let leaf = self.leaf(Sort::Positive);
        match self.pick(12) {
            0 => leaf * self.leaf(Sort::Positive),
            1 => leaf.sqrt() * self.data(Sort::Positive),
            2 => leaf.sqrt().recip(),
            3 => leaf + self.leaf(Sort::Switch),
            4 => leaf * (self.leaf(Sort::Real) * 0.3).atan().exp(),
            5 => self.leaf(Sort::Switch).select(leaf, self.leaf(Sort::Positive)),
            _ => leaf,
        }
    }

    fn share(&mut self) -> Expr<'m> {
        let leaf = self.leaf(Sort::Share);
        match self.pick(8) {
            0 => 1.0 - leaf,
            1 => leaf * self.leaf(Sort::Share),
            2 | 3 => self.real(1).logistic(),
            _ => leaf,
        }
    }

    fn law(&mut self, sort: Sort) -> Distribution<'m> {
        match (sort, self.pick(8)) {
            (Sort::Real, 0) => Normal::with_precision(self.real(2), self.positive()),
            (Sort::Real, 1) => Normal::with_variance(self.real(2), self.positive()),
            (Sort::Real, 2) => StudentT::new(8.0, self.real(1), self.positive()),
            (Sort::Real, 3) => {
                let (share, components) = (self.share().mean(), [self.real(1), self.real(1)]);
                Mixture::new(
                    [share, 1.0 - share],
                    components.map(|mean| Normal::new(mean, self.positive())),
                )
            }
            (Sort::Real, _) => Normal::new(self.real(2), self.positive()),
            (Sort::Positive, 0) => InverseGamma::with_scale(6.0, self.positive() * 5.0),
            (Sort::Positive, 1) => LogNormal::new(self.real(0).atan() * 0.3, 0.4),
            (Sort::Positive, 2) => Uniform::new(0.4, 2.0),
            (Sort::Positive, 3) => Normal::new(1.0, 0.5).above(0.3),
            (Sort::Positive, 4) => HalfNormal::new(self.positive()),
            (Sort::Positive, _) => Gamma::with_rate(6.0, self.positive() * 6.0),
            (Sort::Share, 0) => Uniform::new(0.0, 1.0),
            (Sort::Share, _) => Beta::new(self.positive() + 2.0, 3.0),
            (Sort::Switch, _) => Bernoulli::new(self.share()),
        }
    }
}

fn random_model(seed: u64) -> Model {
    use Sort::{Positive, Real, Share, Switch};
    build(|m| {
        let mut maker = Maker { m, rng: rng(seed), known: Vec::new() };
        for number in 0..5 {
            let sort = [Positive, Positive, Real, Real, Real, Share, Switch][maker.pick(7)];
            let (name, law) = (format!("x{number}"), maker.law(sort));
            let unknown =
                if maker.pick(2) == 0 { m.param(&name, law) } else { m.params(&name, SIZE, law) };
            maker.known.push((sort, unknown));
        }
        for name in ["y", "z"] {
            let law = match maker.pick(7) {
                0 => Poisson::new(maker.positive()),
                1 => Binomial::new(3, maker.share()),
                2 => maker.law(Positive),
                _ => maker.law(Real),
            };
            m.observe(name, law, [1.0; SIZE]);
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::with_cases(16 * super::effort() as u32)
    })]

    /// Correct plans fail one of 16 cases with a chance of 1.6 in 10⁵.
    #[test]
    fn the_plan_of_a_random_model_keeps_its_posterior(seed: u32) {
        let model = random_model(seed.into());
        let invariance = Invariance::default().starts(600).steps(4).level(1e-6);
        let verdict = invariance.test(&Planned(&model, |_| {}));
        prop_assert!(verdict.as_ref().is_ok_and(|verdict| verdict.passed()), "{verdict:?}\n{}", plan(&model));
    }
}
