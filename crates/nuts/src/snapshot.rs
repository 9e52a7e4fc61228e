//! Tuning and chains as plain numbers, from which a later run goes on.

use tercet_model::evaluate::batch_width;
use tercet_model::lanes::{Kernel, Level, Wide};
use tercet_model::random::Stream;
use tercet_model::{LANES, Lanes, Target};

use crate::batch::Batch;
use crate::driver::Driver;
use crate::error::NutsError;
use crate::layout::Layout;
use crate::linear_map::LinearMap;
use crate::settings::Nuts;
use crate::tree::DEPTH_LIMIT;
use crate::tree::integrator::HALVING_LIMIT;
use crate::warmup::Tuning;
use crate::warp::Warp;
use crate::whitening::Whitening;

/// A snapshot opens with the depth limit, the cadence and the limit on halvings.
const SETTINGS: usize = 3;
/// Rounding on another CPU moves a log density by far less than this share of it, or of 1.
const SAME_DENSITY: f64 = 1e-6;

/// What the chains had when warm-up ended, to the last bit.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub whitening: Whitening,
    /// The density's coordinate settings.
    pub coordinates: Vec<f64>,
    /// A late position of each chain.
    pub points: Vec<f64>,
}

/// What a run takes from an earlier warm-up, besides its metric and starts.
#[derive(Clone, Debug)]
pub(crate) struct Earlier {
    step_size: f64,
    coordinates: Vec<f64>,
    pub warps: Vec<Warp>,
}

impl Tuning {
    /// The tuning as lists of numbers, which [`from_numbers`](Self::from_numbers) takes back.
    pub fn to_numbers(&self) -> [Vec<f64>; 7] {
        let Frame { whitening, coordinates, points } = self.frame.clone();
        let Whitening { centre, scale, directions, stretch, warps } = whitening;
        let mut settings = vec![
            self.step_size,
            self.target_acceptance,
            self.iterations as f64,
            self.gradients as f64,
            self.has_settled.into(),
            self.thin as f64,
        ];
        settings.extend(
            warps.iter().flat_map(|warp| [warp.index as f64, warp.centre, warp.width, warp.skew]),
        );
        [settings, centre, scale, directions, stretch, coordinates, points]
    }

    /// `None` unless the lists fit together.
    pub fn from_numbers(lists: [Vec<f64>; 7]) -> Option<Self> {
        let [settings, centre, scale, directions, stretch, coordinates, points] = lists;
        let (&[step_size, target_acceptance, iterations, gradients, has_settled, thin], warps) =
            settings.split_first_chunk()?;
        let (warps, []) = warps.as_chunks() else { return None };
        let warps: Vec<Warp> = warps
            .iter()
            .map(|&[index, centre, width, skew]| Warp {
                index: index as usize,
                centre,
                width,
                skew,
            })
            .collect();
        warps.iter().all(|warp| warp.index < centre.len()).then_some(())?;
        let (dim, rank) = (centre.len(), stretch.len());
        let is_whole = scale.len() == dim && rank <= dim && directions.len() == dim * rank;
        (dim > 0 && is_whole && points.len().is_multiple_of(dim)).then_some(())?;
        let whitening = Whitening { centre, scale, directions, stretch, warps };
        Some(Self {
            step_size,
            metric: whitening.to_metric(),
            target_acceptance,
            iterations: iterations as usize,
            gradients: gradients as u64,
            has_settled: has_settled != 0.0,
            thin: thin as usize,
            frame: Frame { whitening, coordinates, points },
        })
    }
}

/// `density` in the coordinates that `settings` describe.
fn in_coordinates<T: Target>(density: &T, settings: &[f64]) -> Result<T, NutsError> {
    let found = match settings {
        [] => Some(density.clone()),
        _ => density.with_coordinate_settings(settings),
    };
    found.ok_or_else(|| NutsError::Setting {
        name: "tuning",
        value: "of a model with other hierarchies".into(),
        requirement: "of a model with the same parameters".into(),
    })
}

impl Nuts {
    /// Takes the coordinates, metric, target acceptance and starting points that an earlier
    /// warm-up found, for a density with the same parameters. Only the step size is tuned again.
    pub fn tuned_as(self, tuning: &Tuning) -> Self {
        let Frame { whitening, coordinates, points } = &tuning.frame;
        let starts = points.chunks(whitening.centre.len()).map(|point| {
            let mut point = point.to_vec();
            whitening
                .warps
                .iter()
                .for_each(|warp| point[warp.index] = warp.apply(point[warp.index])[0]);
            point
        });
        let nuts = self.target_acceptance(tuning.target_acceptance).metric(tuning.metric.clone());
        let earlier = Earlier {
            step_size: tuning.step_size,
            coordinates: coordinates.clone(),
            warps: whitening.warps.clone(),
        };
        Self { earlier: Some(earlier), ..nuts.starts(starts) }
    }

    /// The step size of [`tuned_as`](Self::tuned_as), unless one was fixed.
    pub(crate) fn earlier_step(&self) -> Option<f64> {
        self.step_size.or(self.earlier.as_ref().map(|earlier| earlier.step_size))
    }

    /// `density` in the coordinates to warm up in, if they are not its own.
    pub fn choose_coordinates<T: Target>(&self, density: &T) -> Result<Option<T>, NutsError> {
        match &self.earlier {
            Some(earlier) => in_coordinates(density, &earlier.coordinates).map(Some),
            None if self.fixes_coordinates() => Ok(None),
            None => Ok(density.with_adaptive_coordinates()),
        }
    }
}

impl<T: Target> Batch<T> {
    /// All that changes between calls of [`sample`](Self::sample): numbers, and each chain's stream.
    pub fn snapshot(&self) -> (Vec<f64>, &[Stream]) {
        let Driver { tree, dice, cadence, .. } = &self.driver;
        let mut numbers = vec![tree.max_depth as f64, *cadence as f64, tree.max_halvings().into()];
        numbers.extend((0..LANES).map(|lane| tree.statistics(lane).log_density));
        numbers.extend(Lanes::flatten(tree.point()));
        (numbers, &dice.streams)
    }

    /// The batch of a [`snapshot`](Self::snapshot), whose first chain has this number. It refuses
    /// a density whose value at the chains' positions has changed.
    pub fn restore(
        density: &T,
        tuning: &Tuning,
        first_chain: usize,
        numbers: &[f64],
        streams: Vec<Stream>,
    ) -> Result<Self, NutsError> {
        let Frame { whitening, coordinates, .. } = &tuning.frame;
        let density = in_coordinates(density, coordinates)?;
        let layout = Layout::new(&density, streams.len());
        let length = layout.registers(layout.dim) * LANES;
        let fits = whitening.centre.len() == layout.dim
            && (1..=batch_width(&density)).contains(&layout.chains)
            && numbers.len() == SETTINGS + LANES + 2 * length
            && (1..=DEPTH_LIMIT).contains(&(numbers[0] as usize))
            && (numbers[1] as usize).is_power_of_two()
            && numbers[2] as u32 <= HALVING_LIMIT;
        NutsError::require(fits, "snapshot", "of another shape", "of the same density")?;

        let mut driver = Driver::new(layout, numbers[0] as usize, whitening, streams);
        driver.cadence = numbers[1] as usize;
        driver.tree.set_max_halvings(numbers[2] as u32);
        driver.tree.step_size = Lanes::splat(tuning.step_size);
        let stored = Lanes(std::array::from_fn(|lane| numbers[SETTINGS + lane]));
        let [_, whitened, gradient] = driver.tree.front();
        Lanes::flatten_mut(whitened).copy_from_slice(&numbers[SETTINGS + LANES..][..length]);
        Lanes::flatten_mut(gradient).copy_from_slice(&numbers[SETTINGS + LANES + length..]);
        let position =
            Level::best().run(Unwhiten(whitening.for_positions(layout), whitened.to_vec()));
        driver.tree.place(stored);

        let mut batch = Self { width: density.names().len(), density, driver, first_chain };
        let found = batch.guarded(|_, density| {
            layout.evaluate(density, &position, &mut layout.zeros(layout.dim))
        })?;
        for (found, stored) in found.0.into_iter().zip(stored.0).take(layout.chains) {
            let is_same = (found - stored).abs() <= SAME_DENSITY * stored.abs().max(1.0);
            let was = format_args!("{stored}, as when it was saved: this is a different model");
            let is = format_args!("{found} at a chain's position");
            NutsError::require(is_same, "log_density", is, was)?;
        }
        Ok(batch)
    }
}

struct Unwhiten(LinearMap, Vec<Lanes>);

impl Kernel for Unwhiten {
    type Output = Vec<Lanes>;

    #[inline(always)]
    fn run<R: Wide>(mut self) -> Vec<Lanes> {
        let mut position = self.1.clone();
        self.0.apply::<R>(&mut self.1, &mut position);
        position
    }
}
