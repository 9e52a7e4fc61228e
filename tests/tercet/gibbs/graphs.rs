//! The spike-and-slab sampler of a sparse precision matrix.

use tercet::gibbs::{GraphicalModel, Plan, SpikeAndSlab};
use tercet::model::conjugate::{Covariance, Gaussian, Moments};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::{Exp1, StandardNormal};
use tercet::validate::{Geweke, Invariance, Joint, Kernel};

use super::{LEVEL, assert_passes, gibbs, rng};

const SCALES: [f64; 3] = [1.0, 0.1, 30.0];
const PAIRS: [(usize, usize); 3] = [(1, 0), (2, 0), (2, 1)];

fn prior() -> SpikeAndSlab {
    SpikeAndSlab { spike: 0.2, slab: 1.0, rate: 0.5, inclusion: 0.6, scales: SCALES.to_vec() }
}

fn mean_prior() -> Gaussian {
    Gaussian::new([0.0; 3], Covariance::from_variances(&SCALES.map(|sd| sd * sd)).unwrap()).unwrap()
}

fn rows(mean: &[f64], precision: &[f64], count: usize, rng: &mut Stream) -> Vec<Vec<f64>> {
    let matrix: Vec<_> = precision.chunks(mean.len()).collect();
    let law = Gaussian::new(mean, Covariance::from_precision(&matrix).unwrap()).unwrap();
    let mut rows = vec![mean.to_vec(); count];
    rows.iter_mut().for_each(|row| law.draw(rng, row));
    rows
}

/// The mean, the precision and the edges end to end, and four rows.
type World = (Vec<f64>, Vec<Vec<f64>>);

struct Graphs;

impl Kernel for Graphs {
    type State = World;

    fn names(&self) -> Vec<String> {
        (1..=13).map(|index| format!("quantity {index}")).collect()
    }

    fn measure(&self, (values, rows): &World, quantities: &mut [f64]) {
        let matrix: Vec<_> = values[3..12].chunks(3).collect();
        let law =
            Gaussian::new(&values[..3], Covariance::from_precision(&matrix).unwrap()).unwrap();
        let own = [0, 1, 2, 3, 4, 5, 7, 8, 11, 13, 14, 17].map(|place| values[place]);
        quantities[..12].copy_from_slice(&own);
        quantities[12] = rows.iter().map(|row| law.ln_density(row)).sum();
    }

    /// By rejection from the unrestricted prior.
    fn exact(&self, rng: &mut Stream) -> Result<World, Error> {
        let (mut values, prior) = (vec![0.0; 21], prior());
        mean_prior().draw(rng, &mut values[..3]);
        loop {
            (0..3).for_each(|a| {
                values[3 + 4 * a] = rng.sample::<f64, _>(Exp1) / prior.rate / SCALES[a].powi(2)
            });
            for (a, b) in PAIRS {
                let is_edge = rng.random_bool(prior.inclusion);
                let entry = rng.sample::<f64, _>(StandardNormal)
                    * if is_edge { prior.slab } else { prior.spike };
                for place in [a + 3 * b, b + 3 * a] {
                    (values[3 + place], values[12 + place]) =
                        (entry / SCALES[a] / SCALES[b], is_edge.into());
                }
            }
            if Covariance::from_precision(&values[3..12].chunks(3).collect::<Vec<_>>()).is_ok() {
                let rows = rows(&values[..3], &values[3..12], 4, rng);
                return Ok((values, rows));
            }
        }
    }

    fn step(&self, worlds: &mut [World], rng: &mut Stream) -> Result<(), Error> {
        for (values, rows) in worlds {
            let data = Moments::from_rows(3, &*rows).unwrap();
            let mut sweep =
                GraphicalModel::new(Some(&mean_prior()), &prior(), &data).unwrap().plan().unwrap();
            sweep.state_mut().values_mut().copy_from_slice(values);
            sweep.step(rng).unwrap();
            values.copy_from_slice(sweep.state().values());
        }
        Ok(())
    }
}

impl Joint for Graphs {
    fn redraw_data(&self, (values, data): &mut World, rng: &mut Stream) -> Result<(), Error> {
        *data = rows(&values[..3], &values[3..12], 4, rng);
        Ok(())
    }
}

#[test]
fn the_sweep_keeps_the_joint_distribution() {
    assert_passes(
        &Invariance::default().starts(10_000).steps(2).level(LEVEL).test(&Graphs).unwrap(),
    );
    assert_passes(&Geweke::default().chains(400).sweeps(50).level(LEVEL).test(&Graphs).unwrap());
}

/// Partial correlations of 0.4 and of 0 are each over 8 standard errors from where they would be
/// mistaken.
#[test]
fn a_chain_graph_is_recovered_in_any_units() {
    let unit = |at: usize| 1e3_f64.powi(at as i32 - 3);
    let entry = |a: usize, b: usize| [1.0, -0.4, 0.0][a.abs_diff(b).min(2)] / unit(a) / unit(b);
    let precision: Vec<f64> = (0..36).map(|place| entry(place % 6, place / 6)).collect();
    let data = Moments::from_rows(6, rows(&[5.0; 6], &precision, 8_000, &mut rng(1))).unwrap();
    let model = GraphicalModel::new(None, &SpikeAndSlab::for_data(&data), &data).unwrap();
    let fit = gibbs().draws(500).sample(&model).unwrap();
    for (a, b) in (1..=6).flat_map(|a| (1..a).map(move |b| (a, b))) {
        let probability = fit.column(&format!("edge[{a},{b}]")).unwrap().mean();
        assert_eq!(probability > 0.5, a == b + 1, "edge {a}, {b} has probability {probability}");
    }
}

#[test]
fn a_bad_prior_is_refused_by_name() {
    let data = Moments::from_rows(3, [[1.0, 2.0, 3.0], [2.0, 2.0, 1.0]]).unwrap();
    let message = |prior| GraphicalModel::new(None, &prior, &data).unwrap_err().to_string();
    assert!(message(SpikeAndSlab { spike: 2.0, ..prior() }).contains("the spike is 2"));
    assert!(
        message(SpikeAndSlab { inclusion: f64::NAN, ..prior() }).contains("the inclusion is NaN")
    );
    assert!(message(SpikeAndSlab::for_data(&data)).contains("scale of a coordinate is 0"));
}
