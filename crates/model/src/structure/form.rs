//! Arrays written as sums of products of the unknowns.

use smallvec::SmallVec;

use super::{Function, Series};

/// What a factor is a power of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Base {
    /// One value of a parameter.
    Value {
        /// The parameter's number among the variables.
        variable: usize,
        /// The value's place in a draw.
        place: usize,
    },
    /// One value of one of the form's [`functions`](Form::functions).
    Function {
        /// Which function.
        function: usize,
        /// Which of its values.
        index: usize,
    },
}

/// A power of one value. A power that is not whole has a base that cannot be negative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factor {
    /// The value.
    pub base: Base,
    /// Its power, which is not 0.
    pub power: f64,
}

impl Factor {
    /// The place in a draw, if this is a power of a value of `variable`.
    pub fn place_in(&self, variable: usize) -> Option<usize> {
        match self.base {
            Base::Value { variable: own, place } if own == variable => Some(place),
            _ => None,
        }
    }
}

/// A product of powers of distinct bases, in their order.
pub type Monomial = SmallVec<[Factor; 2]>;

/// An array whose entry `i` is `offset[i] + Σ coefficient·monomial` over [`row(i)`](Self::row).
///
/// Zeros of dense data are kept, so rows that were written alike have the same monomials.
#[derive(Clone, Debug, Default)]
pub struct Form {
    /// Its rows and columns. Entries run column by column.
    pub shape: (usize, usize),
    /// The constant part of each entry.
    pub offset: Vec<f64>,
    /// Entry `i` has the monomials and coefficients at `starts[i]..starts[i + 1]`.
    pub starts: Vec<usize>,
    /// Places in [`monomials`](Self::monomials).
    pub columns: Vec<u32>,
    /// Their coefficients.
    pub coefficients: Vec<f64>,
    /// The monomials, none of them empty.
    pub monomials: Vec<Monomial>,
    /// The parts that are not sums of products.
    pub functions: Vec<Function>,
    /// The parameters whose [`Base::Value`]s are their levels, and not their own values.
    pub series: Vec<Series>,
}

impl Form {
    /// A form with these monomials and functions, and no entries yet.
    pub fn empty(monomials: Vec<Monomial>, functions: Vec<Function>) -> Self {
        Self { starts: vec![0], monomials, functions, ..Self::default() }
    }

    /// A form in the same monomials, with no entries yet.
    pub fn emptied(&self) -> Self {
        let series = self.series.clone();
        Self { series, ..Self::empty(self.monomials.clone(), self.functions.clone()) }
    }

    /// Adds an entry. The shape is left to the caller.
    pub fn push(&mut self, offset: f64, row: impl IntoIterator<Item = (usize, f64)>) {
        for (monomial, coefficient) in row {
            self.columns.push(monomial as u32);
            self.coefficients.push(coefficient);
        }
        self.offset.push(offset);
        self.starts.push(self.columns.len());
    }

    /// The number of entries.
    pub fn size(&self) -> usize {
        self.offset.len()
    }

    /// The entry at a row and column, where a single row or column stands for all.
    #[inline]
    pub fn index(&self, row: usize, column: usize) -> usize {
        let (rows, columns) = self.shape;
        (if rows == 1 { 0 } else { row }) + if columns == 1 { 0 } else { column * rows }
    }

    /// The monomials of an entry, by their places, and their coefficients.
    #[inline]
    pub fn row(&self, entry: usize) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        let range = self.starts[entry]..self.starts[entry + 1];
        let columns = self.columns[range.clone()].iter().map(|&column| column as usize);
        columns.zip(self.coefficients[range].iter().copied())
    }

    /// The entries, if they depend on no unknown.
    pub fn constants(&self) -> Option<&[f64]> {
        self.columns.is_empty().then_some(&self.offset)
    }

    /// An entry as a weight times at most one monomial, if it is no sum.
    pub fn as_product(&self, entry: usize) -> Option<(f64, Option<usize>)> {
        let mut row = self.row(entry);
        match (row.len(), row.next()) {
            (_, None) => Some((self.offset[entry], None)),
            (1, Some((monomial, weight))) if self.offset[entry] == 0.0 => {
                Some((weight, Some(monomial)))
            }
            _ => None,
        }
    }

    /// Whether a function uses `variable`.
    pub fn hides(&self, variable: usize) -> bool {
        self.functions.iter().any(|function| function.unknowns().contains(&variable))
    }

    /// Whether it depends on `variable` in any way.
    pub fn involves(&self, variable: usize) -> bool {
        self.hides(variable)
            || self.monomials.iter().flatten().any(|factor| factor.place_in(variable).is_some())
    }

    /// Whether it is affine in all the variables that are `chosen`, together.
    pub fn is_affine(&self, chosen: impl Fn(usize) -> bool) -> bool {
        let is_chosen = |factor: &&Factor| matches!(factor.base, Base::Value { variable, .. } if chosen(variable));
        let is_linear = |monomial: &Monomial| {
            let mut own = monomial.iter().filter(is_chosen);
            own.next().is_none_or(|factor| factor.power == 1.0) && own.next().is_none()
        };
        self.monomials.iter().all(is_linear)
            && !self.functions.iter().flat_map(Function::unknowns).any(|&used| chosen(used))
    }

    /// Writes every entry, given the values of the monomials; see [`Products`](super::Products).
    pub fn evaluate(&self, monomials: &[f64], entries: &mut [f64]) {
        entries.copy_from_slice(&self.offset);
        self.add_products(monomials, entries);
    }

    /// Adds to each entry its monomials' part, without the offset.
    pub fn add_products(&self, monomials: &[f64], entries: &mut [f64]) {
        for (entry, range) in entries.iter_mut().zip(self.starts.windows(2)) {
            let row = self.columns[range[0]..range[1]].iter().zip(&self.coefficients[range[0]..]);
            *entry += row.map(|(&at, weight)| weight * monomials[at as usize]).sum::<f64>();
        }
    }

    /// A whole power of a form that has one product in each entry.
    pub(super) fn power(&self, power: i32) -> Self {
        let mut form = self.clone();
        form.monomials.iter_mut().flatten().for_each(|factor| factor.power *= f64::from(power));
        form.coefficients.iter_mut().for_each(|weight| *weight = weight.powi(power));
        for (offset, range) in form.offset.iter_mut().zip(self.starts.windows(2)) {
            *offset = if range[0] == range[1] { offset.powi(power) } else { 0.0 };
        }
        form
    }

    /// The difference from `other` over `rows` rows, transposed.
    pub(super) fn less(&self, other: &Self, rows: usize) -> Self {
        let mut monomials = other.monomials.clone();
        for factor in monomials.iter_mut().flatten() {
            if let Base::Function { function, .. } = &mut factor.base {
                *function += self.functions.len();
            }
        }
        let functions = [&self.functions[..], &other.functions].concat();
        let mut form = Self::empty([&self.monomials[..], &monomials].concat(), functions);
        form.series.clone_from(&self.series);
        form.series.extend(other.series.iter().filter(|own| !self.series.contains(own)).cloned());
        form.shape = (self.shape.1.max(other.shape.1), rows);
        for row in 0..rows {
            for column in 0..form.shape.0 {
                let (own, others) = (self.index(row, column), other.index(row, column));
                let negated =
                    other.row(others).map(|(at, weight)| (at + self.monomials.len(), -weight));
                form.push(self.offset[own] - other.offset[others], self.row(own).chain(negated));
            }
        }
        form
    }
}
