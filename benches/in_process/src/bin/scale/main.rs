//! Many rows, many parameters and many data sets: `scale CASE SIZE`. Each case has a process of its
//! own, so that the peak memory, read from Linux, is that case's.

mod long;

use std::sync::Arc;

use faer::Mat;
use rayon::prelude::*;
use tercet::model::builder::Operand;
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet_in_process_bench::by_hand::{half_normal_prior, normal_prior, predictor, regress};
use tercet_in_process_bench::peer::Peer;
use tercet_in_process_bench::{DRAWS, Failure, agreement, design, normal, timed};

fn rng() -> Stream {
    stream(1, Purpose::Simulation, 0)
}

fn peak_megabytes() -> Result<f64, Failure> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let mut words = status.split_whitespace().skip_while(|&word| word != "VmHWM:");
    Ok(words.nth(1).ok_or("the system gives no peak memory")?.parse::<f64>()? * 1024e-6)
}

/// Group means with three observations each. Only the three shared parameters are kept, so the
/// memory is the sampler's own.
fn hierarchy(groups: usize) -> Result<(), Failure> {
    let mut rng = rng();
    let means: Vec<f64> = (0..groups).map(|_| 1.0 + normal(&mut rng)).collect();
    let group: Vec<usize> = (0..3 * groups).map(|row| row / 3).collect();
    let y: Vec<f64> = group.iter().map(|&group| means[group] + normal(&mut rng)).collect();

    let m = Model::builder();
    let mu = m.param("mu", Normal::new(0, 5));
    let [tau, sigma] = ["tau", "sigma"].map(|name| m.param(name, HalfNormal::new(2)));
    m.observe(
        "y",
        Normal::new(m.params("theta", groups, Normal::new(mu, tau)).at(group), sigma),
        y,
    );
    let model = m.build()?;

    let run = Run::new(Nuts::default()).seed(1).draws(400).keep(["mu", "tau", "sigma"]).quiet();
    let (fit, seconds) = timed(|| run.sample(&model))?;
    let gradients = fit.warmup_gradients() + fit.gradients();
    println!(
        "{seconds:.1} s, {} + {} gradients, {:.1} ns a gradient and parameter, peak {:.0} MB",
        fit.warmup_gradients(),
        fit.gradients(),
        1e9 * seconds / (gradients as f64 * groups as f64),
        peak_megabytes()?
    );
    for (name, value) in fit.summary().rows() {
        println!("{name}: {:.4} with sd {:.4}, ESS {:.0}", value.mean, value.sd, value.ess_bulk);
    }
    Ok(())
}

/// The coordinates are the coefficients and the logarithm of the residual sd.
fn regression<'a>(x: &'a Mat<f64>, y: &'a [f64]) -> impl Target + 'a {
    density_fn(5, move |point, gradient| {
        let (precision, mut squares) = ((-2.0 * point[4]).exp(), 0.0);
        let (priors, (prior, slope)) =
            (normal_prior(&point[..4], 5.0, gradient), half_normal_prior(point[4]));
        regress(x, &point[..4], &mut gradient[..4], |row, mean| {
            squares += (y[row] - mean).powi(2);
            precision * (y[row] - mean)
        });
        gradient[4] = slope + precision * squares - y.len() as f64;
        priors + prior - 0.5 * precision * squares - y.len() as f64 * point[4]
    })
}

/// Regressions of 100 rows and four coefficients, each with covariates of its own.
fn many(count: usize) -> Result<(), Failure> {
    let mut rng = rng();
    let simulate = |_| {
        let x = design(100, 4, true, &mut rng);
        let means = predictor(&x, &[0; 4].map(|_| normal(&mut rng)));
        (Arc::new(x), means.into_iter().map(|mean| mean + normal(&mut rng)).collect())
    };
    let sets: Vec<(Arc<Mat<f64>>, Vec<f64>)> = (0..count).map(simulate).collect();
    check_gradient(&mut regression(&sets[0].0, &sets[0].1), &[0.3; 5])?;

    let m = Model::builder();
    let mean = m.data("x", sets[0].0.clone()).dot(m.params("beta", 4, Normal::new(0, 5)));
    m.observe("y", Normal::new(mean, m.param("sigma", HalfNormal::new(1))), &sets[0].1);
    let model = m.build()?;

    let data = sets.iter().map(|(x, y)| [("x", Operand::from(x.clone())), ("y", y.into())]);
    let run = Run::new(Nuts::default()).seed(1).draws(DRAWS);
    let (fits, seconds) = timed(|| run.sample_each(&model, data))?;
    let fits = fits.into_iter().collect::<Result<Vec<_>, _>>()?;
    let ess = fits.iter().map(|fit| fit.summary().min_ess()).sum::<f64>() / count as f64;
    let (ours, reliable) = (ess / seconds, fits.iter().filter(|fit| fit.is_reliable()).count());
    println!("Tercet: {seconds:.2} s, mean ESS {ess:.0}, {reliable} reliable");

    for peer in [Peer::Diagonal, Peer::LowRank] {
        let one = |(seed, (x, y)): (usize, &(Arc<_>, Vec<_>))| {
            peer.sample(&regression(x, y), seed as u64)
        };
        let all = || sets.par_iter().enumerate().map(one).collect::<Result<Vec<_>, _>>();
        let (others, seconds) = timed(all)?;
        let (mut ess, mut z) = (0.0, 0.0_f64);
        for (fit, other) in fits.iter().zip(others) {
            ess += Summary::of(&other.draws).min_ess() / count as f64;
            let coefficients = other.draws.select(&other.draws.names()[..4])?;
            z = z.max(agreement(fit.summary(), &Summary::of(&coefficients))?);
        }
        let ratio = ours * seconds / ess;
        println!(
            "{peer:?}: {seconds:.2} s, mean ESS {ess:.0}, |z| {z:.1}, {ratio:.1}x at equal ESS"
        );
    }
    Ok(())
}

fn main() -> Result<(), Failure> {
    let usage = "usage: scale logistic|peer|threads|rows|hierarchy|many SIZE";
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [case, size] = &arguments[..] else { return Err(usage.into()) };
    let case = match case.as_str() {
        "logistic" => long::fit,
        "peer" => long::peer,
        "threads" => long::threads,
        "rows" => long::rows,
        "hierarchy" => hierarchy,
        "many" => many,
        _ => return Err(usage.into()),
    };
    case(size.parse()?)
}
