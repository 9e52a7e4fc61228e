//! A mean vector together with a sparse precision matrix: a Gaussian graphical model.

use rand::RngExt;
use tercet_model::conjugate::{Covariance, Gamma, Gaussian, Matrix, Moments, SparseCholesky};
use tercet_model::random::Stream;

use crate::draw::normal;
use crate::{Block, GaussianMean, GibbsError, Plan, State, Sweep, Variable};

/// The prior of Wang (2015), "Scaling it up", on the precision of standardised coordinates.
///
/// Off the diagonal each entry is normal about zero, with a wide slab if its edge is in the graph
/// and a narrow spike if not. On it each is exponential. The whole is restricted to positive
/// definite matrices, which makes edges somewhat less likely than `inclusion` says.
#[derive(Clone, Debug, PartialEq)]
pub struct SpikeAndSlab {
    /// The standard deviation of an entry with no edge.
    pub spike: f64,
    /// That of an entry with one.
    pub slab: f64,
    /// The rate of a diagonal entry.
    pub rate: f64,
    /// The weight of an edge, between 0 and 1.
    pub inclusion: f64,
    /// What each coordinate is divided by to standardise it.
    pub scales: Vec<f64>,
}

impl SpikeAndSlab {
    /// A spike of 0.02, a slab of 1, a rate of 1/2 and about two edges for each coordinate, with
    /// the data's own standard deviations as the scales.
    pub fn for_data(data: &Moments) -> Self {
        let scales = data.scatter().diagonal().map(|squares| (squares / data.weight()).sqrt());
        let inclusion = (2.0 / (data.dim() as f64 - 1.0)).min(0.5);
        Self { spike: 0.02, slab: 1.0, rate: 0.5, inclusion, scales: scales.collect() }
    }

    fn check(&self, dim: usize) -> Result<(), GibbsError> {
        let require =
            |name, value: f64, lower: f64, upper: f64| match lower < value && value < upper {
                true => Ok(()),
                false => Err(GibbsError::Setting { name, value, lower, upper }),
            };
        if self.scales.len() != dim {
            let found = self.scales.len();
            return Err(GibbsError::VariableLength { role: "scales", expected: dim, found });
        }
        require("slab", self.slab, 0.0, f64::INFINITY)?;
        require("spike", self.spike, 0.0, self.slab)?;
        require("rate", self.rate, 0.0, f64::INFINITY)?;
        require("inclusion", self.inclusion, 0.0, 1.0)?;
        self.scales
            .iter()
            .try_for_each(|&scale| require("scale of a coordinate", scale, 0.0, f64::INFINITY))
    }
}

/// Draws a precision matrix under a [`SpikeAndSlab`] prior one column at a time, and then its
/// edges, given the mean of Gaussian rows. A sweep costs time in the fourth power of the dimension.
#[derive(Clone, Debug)]
pub struct SparsePrecision {
    precision: Variable,
    edges: Variable,
    mean: Variable,
    prior: SpikeAndSlab,
    data: Moments,
    factor: SparseCholesky,
}

impl SparsePrecision {
    /// `edges` is a symmetric matrix of zeros and ones. There must be at least two coordinates.
    pub fn new(
        [precision, edges]: [Variable; 2],
        mean: Variable,
        prior: &SpikeAndSlab,
        data: &Moments,
    ) -> Result<Self, GibbsError> {
        let dim = data.dim();
        precision.expect_size("precision", dim * dim)?;
        edges.expect_size("edges", dim * dim)?;
        mean.expect_size("mean", dim)?;
        let others = dim as u32 - 1;
        let entries: Vec<_> = (0..others).flat_map(|b| (b..others).map(move |a| (a, b))).collect();
        let (name, value, upper) = ("number of coordinates", dim as f64, f64::INFINITY);
        let factor = SparseCholesky::new(dim - 1, &entries, usize::MAX)
            .ok_or(GibbsError::Setting { name, value, lower: 1.0, upper })?;
        prior.check(dim)?;
        Ok(Self { precision, edges, mean, prior: prior.clone(), data: data.clone(), factor })
    }

    /// Redraws a column of the standardised `precision`, and keeps its `inverse` up to date.
    fn draw_column(
        &mut self,
        column: usize,
        [precision, inverse]: [&mut Matrix; 2],
        (scatter, edges): (&Matrix, &[f64]),
        rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        let dim = precision.dim();
        let others: Vec<usize> = (0..dim).filter(|&at| at != column).collect();
        // The inverse of the precision without this row and column.
        let own = inverse.column(column).to_vec();
        add_outer(inverse, -own[column].recip(), &own);
        let weight = scatter[(column, column)] + 2.0 * self.prior.rate;
        let mut entries = Vec::with_capacity(dim * dim / 2);
        for (index, &other) in others.iter().enumerate() {
            let sd =
                if edges[other + column * dim] == 1.0 { self.prior.slab } else { self.prior.spike };
            entries.push(weight * inverse[(other, other)] + sd.powi(-2));
            entries.extend(others[index + 1..].iter().map(|&row| weight * inverse[(row, other)]));
        }
        if !self.factor.refactor(&entries) {
            return Err(GibbsError::Improper { name: "precision".into() });
        }
        let mut drawn: Vec<f64> = others.iter().map(|&other| -scatter[(other, column)]).collect();
        self.factor.solve_with(&mut drawn, || normal(rng));
        drawn.insert(column, 0.0);
        let schur = Gamma::new(0.5 * self.data.count() as f64 + 1.0, 0.5 * weight)?.draw(rng);

        let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(a, b)| a * b).sum();
        let mut image: Vec<f64> = (0..dim).map(|at| dot(inverse.column(at), &drawn)).collect();
        drawn[column] = schur + dot(&image, &drawn);
        for (other, &value) in drawn.iter().enumerate() {
            (precision[(other, column)], precision[(column, other)]) = (value, value);
        }
        image[column] = -1.0;
        add_outer(inverse, schur.recip(), &image);
        Ok(())
    }
}

fn add_outer(matrix: &mut Matrix, weight: f64, vector: &[f64]) {
    for (column, left) in matrix.as_mut_slice().chunks_exact_mut(vector.len()).zip(vector) {
        column.iter_mut().zip(vector).for_each(|(sum, right)| *sum += weight * left * right);
    }
}

impl Block for SparsePrecision {
    fn description(&self) -> String {
        "spike-and-slab draws, column by column".into()
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.precision, self.edges]
    }

    fn reads(&self) -> Vec<Variable> {
        vec![self.mean]
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let (dim, scales) = (self.data.dim(), self.prior.scales.clone());
        let gaps: Vec<f64> =
            self.data.mean().iter().zip(&state[self.mean]).map(|(a, b)| a - b).collect();
        let scatter = Matrix::from_fn(dim, |a, b| {
            (self.data.scatter()[(a, b)] + self.data.weight() * gaps[a] * gaps[b])
                / scales[a]
                / scales[b]
        });
        let values = &state[self.precision];
        let mut precision =
            Matrix::from_fn(dim, |a, b| values[a + b * dim] * scales[a] * scales[b]);
        let mut inverse = Covariance::from_precision(&precision.to_rows())?.matrix();
        for column in 0..dim {
            self.draw_column(
                column,
                [&mut precision, &mut inverse],
                (&scatter, &state[self.edges]),
                rng,
            )?;
        }
        let SpikeAndSlab { spike, slab, inclusion, .. } = self.prior;
        let odds_against = (1.0 - inclusion) / inclusion * slab / spike;
        for (a, b) in (0..dim).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let entry = precision[(a, b)];
            let odds =
                odds_against * (0.5 * entry * entry * (slab.powi(-2) - spike.powi(-2))).exp();
            let edge = f64::from(a != b && rng.random::<f64>() * (1.0 + odds) < 1.0);
            for place in [a + b * dim, b + a * dim] {
                (state[self.precision][place], state[self.edges][place]) =
                    (entry / scales[a] / scales[b], edge);
            }
        }
        Ok(())
    }

    /// Every other chain starts from the full graph.
    fn disperse(
        &mut self,
        state: &mut State,
        chain: usize,
        _: &mut Stream,
    ) -> Result<(), GibbsError> {
        state[self.edges].fill((chain % 2) as f64);
        Ok(())
    }
}

/// Gaussian rows with an unknown mean `mu` and a sparse `precision`. The posterior mean of `edge`
/// is the probability of each edge of the graph of conditional dependence.
#[derive(Clone, Debug)]
pub struct GraphicalModel(Sweep);

impl GraphicalModel {
    /// Without a `mean_prior`, the mean's prior is constant.
    pub fn new(
        mean_prior: Option<&Gaussian>,
        prior: &SpikeAndSlab,
        data: &Moments,
    ) -> Result<Self, GibbsError> {
        let (mut state, dim) = (State::new(), data.dim());
        prior.check(dim)?;
        let start: Vec<f64> = prior.scales.iter().map(|scale| scale.powi(-2)).collect();
        let mean = state.add("mu", &[dim], &data.mean())?;
        let precision =
            state.add("precision", &[dim, dim], Matrix::from_diagonal(&start).as_slice())?;
        let edges = state.add("edge", &[dim, dim], &vec![0.0; dim * dim])?;
        state.allow_constant(edges);
        let sweep = Sweep::new(state).block(SparsePrecision::new(
            [precision, edges],
            mean,
            prior,
            data,
        )?)?;
        Ok(Self(sweep.block(GaussianMean::new(mean, precision, mean_prior, data)?)?))
    }
}

impl Plan for GraphicalModel {
    fn plan(&self) -> Result<Sweep, GibbsError> {
        Ok(self.0.clone())
    }
}
