//! What expressions do as whole arrays: broadcasting, indexing, sums and linear algebra.

use std::ops::{Bound, RangeBounds};

use smallvec::SmallVec;

use super::error::check_indices;
use super::{Builder, Expr, Operand, Problem};
use crate::graph::{Data, Map, Op, Reduce, SIZE_LIMIT, Shape, Whole};

/// The shape that all of `shapes` broadcast to.
pub(crate) fn common_shape(shapes: &[Shape]) -> Result<Shape, String> {
    shapes[1..].iter().try_fold(shapes[0], |left, &right| {
        let join =
            |a: usize, b: usize| (a == b || a == 1 || b == 1).then_some(if a == 1 { b } else { a });
        let (a, b) = (left.as_row(), right.as_row());
        match (left, right, join(a.0, b.0), join(a.1, b.1)) {
            (Shape::Scalar, other, ..) | (other, Shape::Scalar, ..) => Ok(other),
            (Shape::Vector(_), Shape::Vector(_), _, Some(length)) => Ok(Shape::Vector(length)),
            (_, _, Some(rows), Some(columns)) => Ok(Shape::Matrix(rows, columns)),
            _ => Err(format!("{left} cannot be combined with {right}")),
        }
    })
}

impl Builder {
    pub(crate) fn map<'m>(&'m self, map: Map, arguments: &[Expr<'m>]) -> Expr<'m> {
        let shapes: SmallVec<[Shape; 4]> = arguments.iter().map(|each| each.shape()).collect();
        match common_shape(&shapes) {
            Ok(shape) => self.node(Op::Map(map), &align(arguments, shape), shape),
            Err(message) => self.fail(Problem::Shape(message)),
        }
    }

    /// Joins scalars and vectors end to end into one vector.
    pub fn stack<'m>(&'m self, parts: impl IntoIterator<Item: Into<Operand<'m>>>) -> Expr<'m> {
        let parts: Vec<Expr<'m>> = parts.into_iter().map(|part| self.value(part)).collect();
        if let Some(matrix) = parts.iter().find(|part| matches!(part.shape(), Shape::Matrix(..))) {
            return matrix.misfit("`stack`", "scalars and vectors");
        }
        let length = parts.iter().map(|part| part.shape().size()).sum();
        self.node(Op::Concatenate, &parts, Shape::Vector(length))
    }

    /// A matrix with these vectors as its columns. A scalar fills its column.
    pub fn columns<'m>(&'m self, columns: impl IntoIterator<Item: Into<Operand<'m>>>) -> Expr<'m> {
        let mut columns: Vec<Expr<'m>> = columns.into_iter().map(|each| self.value(each)).collect();
        let mut shapes = columns.iter().map(|column| column.shape());
        let rows = shapes.find(|&shape| shape != Shape::Scalar).map_or(1, Shape::size);
        for column in columns.iter_mut().filter(|column| column.shape() == Shape::Scalar) {
            *column = column.expand(Shape::Vector(rows));
        }
        match columns.iter().find(|column| column.shape() != Shape::Vector(rows)) {
            Some(odd) => odd.misfit("a matrix", format_args!("vectors of {rows}")),
            None => self.node(Op::Concatenate, &columns, Shape::Matrix(rows, columns.len())),
        }
    }

    /// A matrix with these vectors as its rows.
    pub fn rows<'m>(&'m self, rows: impl IntoIterator<Item: Into<Operand<'m>>>) -> Expr<'m> {
        self.columns(rows).transpose()
    }

    /// Data of this shape, with `value(row, column)` in each place.
    pub(crate) fn table(&self, shape: Shape, value: impl Fn(usize, usize) -> usize) -> Expr<'_> {
        if shape.size() > SIZE_LIMIT {
            return self.fail(Problem::TooLarge(shape));
        }
        let (rows, columns) = if shape.size() == 0 { (0, 0) } else { shape.as_column() };
        let places = (0..columns).flat_map(|column| (0..rows).map(move |row| (row, column)));
        let values: Vec<f64> = places.map(|(row, column)| value(row, column) as f64).collect();
        self.expr(|nodes| nodes.add_data(Data::flat(values), shape))
    }
}

pub(super) fn align<'m>(arguments: &[Expr<'m>], shape: Shape) -> SmallVec<[Expr<'m>; 4]> {
    arguments.iter().map(|each| each.align(shape)).collect()
}

impl<'m> Expr<'m> {
    /// Records that `what` cannot take this expression's shape.
    pub(crate) fn misfit(self, what: &str, wanted: impl std::fmt::Display) -> Self {
        self.builder.fail(Problem::Shape(format!("{what} takes {wanted}, not {}", self.shape())))
    }

    fn unary(self, op: Op, shape: Shape) -> Self {
        self.builder.node(op, &[self], shape)
    }

    /// The values at `place(row, column)`, in the given shape.
    fn rearrange(self, shape: Shape, place: impl Fn(usize, usize) -> usize) -> Self {
        self.builder.node(Op::Take, &[self, self.builder.table(shape, place)], shape)
    }

    /// With the size of `shape`, or left as a single value.
    pub(crate) fn align(self, shape: Shape) -> Self {
        if self.shape().size() == 1 { self } else { self.expand(shape) }
    }

    /// Repeats values to fill `shape`, which this must broadcast to.
    pub(crate) fn expand(self, shape: Shape) -> Self {
        let (rows, columns) = self.shape().as_row();
        if !common_shape(&[self.shape(), shape]).is_ok_and(|joint| joint.size() == shape.size()) {
            return self.misfit("this place", format_args!("what broadcasts to {shape}"));
        }
        if self.shape().size() == shape.size() {
            return self.reshape(shape);
        }
        if let Shape::Vector(_) = shape {
            return self.rearrange(shape, |_, _| 0);
        }
        self.rearrange(shape, |row, column| row % rows + column % columns * rows)
    }

    /// The same values, column by column, in another shape: a length, or `(rows, columns)`.
    pub fn reshape(self, shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        if self.shape().size() != shape.size() {
            return self.misfit("`reshape`", format_args!("{} values", shape.size()));
        }
        if self.shape() == shape { self } else { self.unary(Op::Slice(0), shape) }
    }

    /// A vector as a matrix of one column, which broadcasts across columns.
    pub fn as_column(self) -> Self {
        self.reshape(Shape::Matrix(self.shape().size(), 1))
    }

    /// A vector's value, or a matrix's row, at an index from 0; or those at each of a list of
    /// indices, as in `effect.at(&group)`.
    pub fn at(self, index: impl Into<Operand<'m>>) -> Self {
        let index = self.sibling(index);
        if index.shape().size() > SIZE_LIMIT {
            return self.builder.fail(Problem::TooLarge(index.shape()));
        }
        let (rows, columns) = self.shape().as_column();
        let checked = {
            let graph = self.builder.graph.borrow();
            let values = graph.nodes.data(index.node).map(Data::values);
            let single = index.constant().map(|value| [value]);
            let values = values.or(single.as_ref().map(|single| &single[..]));
            values.map_or(Ok(()), |values| check_indices(values, index.shape(), rows))
        };
        match (checked, self.shape(), index.shape(), index.constant()) {
            (Err(problem), ..) => self.builder.fail(problem),
            (_, Shape::Scalar, ..) => self.misfit("`at`", "a vector or a matrix"),
            (_, Shape::Vector(_), _, Some(place)) => {
                self.unary(Op::Slice(place as u32), Shape::Scalar)
            }
            (_, Shape::Vector(_), shape, _) => self.builder.node(Op::Take, &[self, index], shape),
            (_, _, _, Some(row)) => {
                self.rearrange(Shape::Vector(columns), |column, _| column * rows + row as usize)
            }
            (_, _, Shape::Matrix(..), _) => index.misfit("`at` on a matrix", "a vector of indices"),
            (_, _, shape, _) => {
                // Taking each row's own number first checks indices that are not yet known.
                let row = self.builder.table(Shape::Vector(rows), |row, _| row).at(index);
                let starts = self.builder.table(Shape::Vector(columns), |column, _| column * rows);
                let places = starts + if shape == Shape::Scalar { row } else { row.as_column() };
                self.builder.node(Op::Take, &[self, places], places.shape())
            }
        }
    }

    /// Part of a vector, or some of a matrix's rows.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let (rows, columns) = self.shape().as_column();
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => rows,
        };
        if start > end || end > rows {
            return self.misfit(&format!("the slice {start}..{end}"), "enough rows, in order");
        }
        match self.shape() {
            Shape::Matrix(..) => self
                .rearrange(Shape::Matrix(end - start, columns), |row, column| {
                    column * rows + start + row
                }),
            _ => self.unary(Op::Slice(start as u32), Shape::Vector(end - start)),
        }
    }

    /// A matrix's column, from 0.
    pub fn column(self, index: usize) -> Self {
        match self.shape() {
            Shape::Matrix(rows, columns) if index < columns => {
                self.unary(Op::Slice((index * rows) as u32), Shape::Vector(rows))
            }
            _ => self.misfit(&format!("`column({index})`"), "a matrix with more columns than that"),
        }
    }

    /// The transpose of a matrix. Anything else is unchanged.
    pub fn transpose(self) -> Self {
        let Shape::Matrix(rows, columns) = self.shape() else { return self };
        let shape = Shape::Matrix(columns, rows);
        if rows == 1 || columns == 1 {
            return self.reshape(shape);
        }
        self.rearrange(shape, |row, column| row * rows + column)
    }

    /// The side of a square matrix; otherwise the mistake is recorded against `what`.
    pub(crate) fn side(self, what: &str) -> Option<usize> {
        match self.shape() {
            Shape::Matrix(rows, columns) if rows == columns => Some(rows),
            _ => {
                self.misfit(what, "a square matrix");
                None
            }
        }
    }

    /// The diagonal of a square matrix.
    pub fn diagonal(self) -> Self {
        let Some(side) = self.side("`diagonal`") else { return self };
        self.rearrange(Shape::Vector(side), |index, _| index * (side + 1))
    }

    /// A square matrix with a scalar or a vector added to its diagonal.
    pub fn add_diagonal(self, values: impl Into<Operand<'m>>) -> Self {
        let Some(side) = self.side("`add_diagonal`") else { return self };
        let places = self.builder.table(Shape::Vector(side), |index, _| index * (side + 1));
        let values = self.sibling(values).expand(Shape::Vector(side));
        self + self.builder.node(Op::AddAt, &[values, places], self.shape())
    }

    /// The sum of all values.
    pub fn sum(self) -> Self {
        self.unary(Op::Reduce(Reduce::Sum), Shape::Scalar)
    }

    /// The mean of all values.
    pub fn mean(self) -> Self {
        self.sum() / self.shape().size()
    }

    /// The sum of each row of a matrix, or of a whole vector.
    pub fn row_sums(self) -> Self {
        let Shape::Matrix(rows, _) = self.shape() else { return self.sum() };
        let places = self.builder.table(self.shape(), |row, _| row);
        self.builder.node(Op::AddAt, &[self, places], Shape::Vector(rows))
    }

    /// `ln Σ e^x` over each row of a matrix, or over a whole vector.
    pub fn log_sum_exp(self) -> Self {
        if let Shape::Matrix(rows, columns) = self.shape() {
            if self.shape().size() == 0 {
                return self.sibling(f64::NEG_INFINITY).expand(Shape::Vector(rows));
            }
            return log_sum_exp(&(0..columns).map(|index| self.column(index)).collect::<Vec<_>>());
        }
        let shift = self.unary(Op::Reduce(Reduce::Shift), Shape::Scalar).with(Map::Shift, f64::MIN);
        (self - shift).exp().sum().ln() + shift
    }

    /// `e^x / Σ e^x` over each row of a matrix, or over a whole vector.
    pub fn softmax(self) -> Self {
        let total = self.log_sum_exp();
        (self - if matches!(self.shape(), Shape::Matrix(..)) { total.as_column() } else { total })
            .exp()
    }

    /// The product of two vectors or matrices, as NumPy's `@`.
    pub fn dot(self, other: impl Into<Operand<'m>>) -> Self {
        let other = self.sibling(other);
        let ((rows, inner), (length, columns)) = (self.shape().as_row(), other.shape().as_column());
        let shape = match (self.shape(), other.shape()) {
            (Shape::Scalar, _) => return self.misfit("`dot`", "a vector or a matrix"),
            _ if inner != length || other.shape() == Shape::Scalar => {
                return other
                    .misfit(&format!("`dot` on {}", self.shape()), format_args!("{inner} rows"));
            }
            (Shape::Vector(_), Shape::Vector(_)) => return (self * other).sum(),
            (Shape::Vector(_), _) => return other.transpose().dot(self),
            (_, Shape::Vector(_)) => Shape::Vector(rows),
            _ => Shape::Matrix(rows, columns),
        };
        let product =
            Whole::MatrixProduct { rows: rows as u32, transposed: [false; 2], inner: inner as u32 };
        self.builder.node(Op::Whole(product), &[self, other], shape)
    }

    /// The lower Cholesky factor of a symmetric matrix, of which it reads the lower triangle. A
    /// matrix that is not positive definite rejects the point.
    pub fn cholesky(self) -> Self {
        self.side("`cholesky`")
            .map_or(self, |_| self.unary(Op::Whole(Whole::Cholesky), self.shape()))
    }

    /// `L⁻¹·right`, where `L` is this matrix's lower triangle.
    pub fn solve_lower(self, right: impl Into<Operand<'m>>) -> Self {
        self.solve(self.sibling(right), false)
    }

    /// `L⁻ᵀ·right`, where `L` is this matrix's lower triangle.
    pub fn solve_lower_transposed(self, right: impl Into<Operand<'m>>) -> Self {
        self.solve(self.sibling(right), true)
    }

    fn solve(self, right: Self, transposed: bool) -> Self {
        let Some(side) = self.side("a triangular solve") else { return self };
        if right.shape().as_column().0 != side {
            return right.misfit("this triangular solve", format_args!("{side} rows"));
        }
        self.builder.node(Op::Whole(Whole::Solve { transposed }), &[self, right], right.shape())
    }

    /// The linear recurrence `x[t] = self[t] + c₁[t]·x[t - 1] + c₂[t]·x[t - 2] + ...`, with
    /// nothing before the start. Each coefficient is a scalar, or a vector as long as this.
    pub fn recur(self, coefficients: impl IntoIterator<Item: Into<Operand<'m>>>) -> Self {
        let shape @ Shape::Vector(_) = self.shape() else {
            return self.misfit("`recur`", "a vector");
        };
        let mut arguments = vec![self];
        arguments.extend(coefficients.into_iter().map(|coefficient| self.sibling(coefficient)));
        match arguments.iter().find(|each| ![Shape::Scalar, shape].contains(&each.shape())) {
            Some(odd) => {
                odd.misfit("a coefficient of `recur`", format_args!("a scalar or {shape}"))
            }
            None => self.builder.node(Op::Whole(Whole::Recurrence), &arguments, shape),
        }
    }

    /// The running sum of a vector.
    pub fn cumulative_sum(self) -> Self {
        self.recur([1.0])
    }
}

/// `ln Σ e^term`, value by value, for at least one term.
pub(crate) fn log_sum_exp<'m>(terms: &[Expr<'m>]) -> Expr<'m> {
    match *terms {
        [only] => only,
        [first, second] => first.log_add_exp(second),
        _ => {
            // The finite floor keeps `-inf - shift` from being NaN.
            let floor = terms[0].sibling(f64::MIN);
            let shift = terms.iter().fold(floor, |shift, &term| shift.with(Map::Shift, term));
            let total = terms.iter().map(|&term| (term - shift).exp()).reduce(|a, b| a + b);
            total.unwrap_or(floor).ln() + shift
        }
    }
}
