//! The mean of a multivariate normal with known covariance.

#[path = "../../../examples/mean_vector/density.rs"]
mod density;
#[path = "../../../examples/mean_vector/setting.rs"]
mod setting;

use density::LogPosterior;
use setting::{Setting, mean_and_error};
use tercet::model::conjugate::{MeanVector, Moments};
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;

use super::{assert_moments, z};

fn three_rows(dim: usize) -> MeanVector {
    let setting = Setting::new(dim, |lag| 0.95f64.powi(lag as i32)).unwrap();
    let truth = [0.0, 1.5].repeat(dim / 2);
    let [problem, _] = setting.simulate(&truth, 3, &mut stream(1, Purpose::Simulation, 0)).unwrap();
    problem
}

/// Checks every mean and every entry of the covariance, by the spread between independent chains'
/// own averages. With 128 chains a correct sampler exceeds |t| = 6.5 for one check in 5·10⁸, so
/// for one run in 25,000 at 200 dimensions.
fn assert_posterior(fit: &Fit, problem: &MeanVector) {
    let (mean, covariance) =
        (problem.posterior().mean(), problem.posterior().covariance().matrix());
    let (draws, dim) = (fit.draws(), mean.len());
    let chain = |chain| {
        Moments::from_rows(dim, (0..draws.per_chain()).map(|draw| draws.get(chain, draw).unwrap()))
    };
    let chains: Vec<Moments> = (0..draws.chains()).map(|index| chain(index).unwrap()).collect();
    let offsets: Vec<Vec<f64>> = chains
        .iter()
        .map(|chain| chain.mean().iter().zip(mean).map(|(found, mean)| found - mean).collect())
        .collect();
    let check = |what: (usize, Option<usize>), error: &dyn Fn(usize) -> f64| {
        let (error, standard_error) = mean_and_error((0..128).map(error)).unwrap();
        assert!(
            error.abs() < 6.5 * standard_error,
            "{what:?} of {dim} is off by {error} ± {standard_error}"
        );
    };
    for row in 0..dim {
        check((row, None), &|chain| offsets[chain][row]);
        for column in 0..=row {
            check((row, Some(column)), &|chain| {
                let within = chains[chain].scatter()[(row, column)] / chains[chain].weight();
                within + offsets[chain][row] * offsets[chain][column] - covariance[(row, column)]
            });
        }
    }
}

#[test]
fn nuts_and_gibbs_match_the_analytic_mean_and_full_covariance() {
    for (dim, draws) in [(2, 256_000), (20, 64_000), (200, 25_600)] {
        let problem = three_rows(dim);
        let density = LogPosterior::on_lanes(&problem);
        assert_posterior(
            &Run::new(Nuts::default()).seed(1).chains(128).draws(draws).sample(&density).unwrap(),
            &problem,
        );
        assert_posterior(
            &Run::new(Gibbs::default()).seed(2).chains(128).draws(draws).sample(&problem).unwrap(),
            &problem,
        );
    }
}

#[test]
fn default_runs_are_reliable_and_right() {
    // Over all 444 checks, a correct sampler fails for one seed in 300.
    for problem in [2, 20, 200].map(three_rows) {
        let fit =
            Run::new(Nuts::default()).seed(1).sample(&LogPosterior::on_lanes(&problem)).unwrap();
        assert_moments(&fit, problem.posterior().mean(), &problem.posterior().sds());
    }
}

#[test]
fn unadapted_nuts_works_too() {
    let problem = three_rows(2);
    let engine = Nuts::default().step_size(0.01).metric(Metric::Unit).start([0.0; 2]);
    let fit = Run::new(engine)
        .seed(1)
        .warmup(2_000)
        .draws(40_000)
        .sample(&LogPosterior::on_lanes(&problem))
        .unwrap();
    let mean = problem.posterior().mean();
    assert_moments(&fit, mean, &[0.13899139, 0.50799508].map(f64::sqrt));
    assert!(z(&fit, |row| (row[0] - mean[0]) * (row[1] - mean[1]) - 0.23370234).abs() < 4.5);
}

#[test]
fn mean_field_draws_have_the_exact_means_and_the_conditional_spreads() {
    let problem = three_rows(2);
    let fit = Run::new(Cavi::default()).seed(1).sample(&problem).unwrap();
    // The posterior precision's diagonal is 1 + 3·(4, 1) / 0.39.
    let sds = [4.0, 1.0f64].map(|entry| (1.0 + 3.0 * entry / 0.39).powf(-0.5));
    assert_moments(&fit, problem.posterior().mean(), &sds);
}

/// The table comes from 4,000,000 repetitions in NumPy. Each of the 44 checks allows 4.5 standard
/// errors, which a correct library exceeds for one seed in 10⁵, plus the table's rounding.
#[test]
fn the_errors_of_the_four_estimates_match_the_table_and_their_closed_forms() {
    let table = [
        (2, [0.716, 1.253, 1.281, 0.869], [0.821, 0.713, 0.704]),
        (10, [0.473, 1.253, 0.573, 0.514], [0.889, 0.608, 0.628]),
        (50, [0.245, 1.253, 0.256, 0.250], [0.960, 0.550, 0.564]),
        (250, [0.1135, 1.253, 0.1146, 0.1141], [0.990, 0.522, 0.529]),
    ];
    let (setting, mut rng) =
        (Setting::new(2, |_| 0.95).unwrap(), stream(1, Purpose::Simulation, 1));
    for (count, means, shares) in table {
        let check = |values: &mut dyn Iterator<Item = f64>, expected: f64, rounding: f64| {
            let (found, error) = mean_and_error(values).unwrap();
            assert!(
                (found - expected).abs() < 4.5 * error + rounding,
                "N = {count}: {found} is not {expected}"
            );
        };
        let (errors, squares) = (
            setting.errors(count, 50_000, &mut rng).unwrap(),
            setting.mean_squared_errors(count).unwrap(),
        );
        for (index, errors) in errors.iter().enumerate() {
            check(&mut errors.iter().copied(), means[index], 5e-4);
            check(&mut errors.iter().map(|error| error * error), squares[index], 0.0);
        }
        for (other, share) in errors[1..].iter().zip(shares) {
            check(
                &mut other.iter().zip(&errors[0]).map(|(other, best)| f64::from(other > best)),
                share,
                5e-4,
            );
        }
    }
}
