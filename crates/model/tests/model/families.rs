//! Every constructor and wrapper, by the name of its stored case.

use tercet_model::Expr;
use tercet_model::distribution::*;

/// Rows that sum to 1 wherever finite differences move them.
fn normalised(weights: Expr<'_>) -> Expr<'_> {
    let totals = weights.row_sums();
    weights / if totals.shape().size() == 1 { totals } else { totals.as_column() }
}

/// After a slash comes a wrapper, whose bounds are the last two arguments.
pub fn distribution<'m>(name: &str, arguments: &[Expr<'m>]) -> Distribution<'m> {
    let [a, b, c] = [0, 1, 2].map(|index| arguments[index % arguments.len()]);
    if let Some((base, wrapper)) = name.split_once('/') {
        let [.., lower, upper] = *arguments else { panic!("there are no bounds") };
        let base = distribution(base, arguments);
        return match wrapper {
            "above" => base.above(lower),
            "below" => base.below(upper),
            "truncated" => base.truncated(lower, upper),
            _ => base.censored(lower, upper),
        };
    }
    macro_rules! constructors {
        ($($family:ident::$method:ident $arguments:tt)*) => {
            match name.split_once("::") {
                $(Some((stringify!($family), stringify!($method))) => return $family::$method $arguments,)*
                _ => {}
            }
        };
    }
    constructors! {
        Normal::new(a, b) Normal::with_variance(a, b) Normal::with_precision(a, b)
        StudentT::new(a, b, c) Cauchy::new(a, b) Laplace::new(a, b) Logistic::new(a, b)
        HalfNormal::new(a) HalfStudentT::new(a, b) HalfCauchy::new(a) LogNormal::new(a, b)
        Exponential::with_rate(a) Exponential::with_scale(a)
        Gamma::with_rate(a, b) Gamma::with_scale(a, b) InverseGamma::with_scale(a, b)
        Weibull::with_scale(a, b) Beta::new(a, b) Uniform::new(a, b)
        Bernoulli::new(a) Bernoulli::logit(a) Bernoulli::probit(a)
        Binomial::new(20, a) Binomial::logit(20, a) Binomial::probit(20, a)
        Poisson::new(a) Poisson::log(a) NegativeBinomial::new(a, b) NegativeBinomial::log(a, b)
        Categorical::new(normalised(a)) Categorical::logit(a) OrderedLogistic::new(a, b)
        MvNormal::with_covariance(a, b) MvNormal::with_cholesky(a, b) MvNormal::with_precision(a, b)
        Dirichlet::new(a) Multinomial::new(7, normalised(a)) Multinomial::logit(7, a)
        Lkj::new(3, a) Lkj::cholesky(3, a) Wishart::with_scale(a, b) InverseWishart::with_scale(a, b)
    }
    let mixture = |components: Vec<Distribution<'m>>| Mixture::new(normalised(a), components);
    let chain =
        |states: Vec<Distribution<'m>>| HiddenMarkov::new(normalised(a), normalised(b), states);
    match name {
        "mixture of two" => mixture(vec![Normal::new(b, 0.5), StudentT::new(4, c, 1)]),
        "mixture of unlike supports" => {
            mixture(vec![Normal::new(b, 0.5), Gamma::with_rate(c, 1.7), Uniform::new(3, 8)])
        }
        "mixture of counts" => mixture(vec![Poisson::new(b), Binomial::new(4, c)]),
        "mixture of vectors" => {
            mixture(vec![MvNormal::with_covariance(b, c), MvNormal::with_covariance(0, c)])
        }
        "zero-inflated count" => Poisson::new(a).zero_inflated(b),
        "zero-inflated amount" => Gamma::with_rate(a, 1.7).zero_inflated(b),
        "hurdle" => Poisson::new(a).above(1).zero_inflated(b),
        "far tail" => Normal::new(a, b).truncated(12, 14),
        "far count" => Poisson::new(a).above(15),
        "certain trial" => Bernoulli::new(a).above(1),
        "ordered" => Normal::new(a, b).ordered(),
        "ordered positive" => Gamma::with_rate(a, 1).ordered(),
        "ordered truncated" => Normal::new(a, 1).ordered().truncated(0, 2),
        "hidden Markov" => chain((0..3).map(|state| Normal::new(c.at(state), 1)).collect()),
        "hidden Markov counts" => chain((0..2).map(|state| Poisson::new(c.at(state))).collect()),
        _ => panic!("there is no distribution `{name}`"),
    }
}
