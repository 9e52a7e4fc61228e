//! Everything that can stand where an expression is wanted.

use std::sync::Arc;

use faer::sparse::{SparseColMat, SparseColMatRef};
use faer::{Col, Mat, MatRef};
use num_traits::AsPrimitive;

use super::{Builder, Expr, Problem};
use crate::graph::{Data, Shape, SparseRows};

/// A type that data may come in: any integer or float, or `bool`.
pub trait Number: Copy {
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn to_f64(self) -> f64 {
                self.as_()
            }
        }

        impl From<$type> for Operand<'_> {
            fn from(value: $type) -> Self {
                Self(Source::Number(value.to_f64()))
            }
        }

        impl From<&$type> for Operand<'_> {
            fn from(value: &$type) -> Self {
                (*value).into()
            }
        }
    )*};
}

numbers!(f64, f32, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

impl Number for bool {
    fn to_f64(self) -> f64 {
        self.into()
    }
}

/// An expression, a number, data, or a list of expressions to stack.
///
/// Borrowed data is copied. A `Vec<f64>` or `Mat<f64>` is moved in, and an `Arc` of either (or of
/// a slice) is shared. An array of arrays is a matrix, written row by row.
#[derive(Clone)]
pub struct Operand<'m>(Source<'m>);

#[derive(Clone)]
enum Source<'m> {
    Expr(Expr<'m>),
    Number(f64),
    Data(Data, Shape),
    Stack(Vec<Expr<'m>>),
}

impl<'m> Operand<'m> {
    fn vector(values: impl AsRef<[f64]> + Send + Sync + 'static) -> Self {
        let shape = Shape::Vector(values.as_ref().len());
        Self(Source::Data(Data::flat(values), shape))
    }

    /// The values and their shape, unless it is an expression.
    pub(crate) fn into_data(self) -> Option<(Data, Shape)> {
        match self.0 {
            Source::Number(value) => Some((Data::flat([value]), Shape::Scalar)),
            Source::Data(data, shape) => Some((data, shape)),
            Source::Expr(_) | Source::Stack(_) => None,
        }
    }

    pub(crate) fn into_expr(self, builder: &'m Builder) -> Expr<'m> {
        match self.0 {
            Source::Expr(expr) if std::ptr::eq(expr.builder, builder) => expr,
            Source::Expr(_) => builder.fail(Problem::Foreign),
            Source::Number(value) => builder.expr(|nodes| nodes.add_constant(value)),
            Source::Data(data, shape) => builder.expr(|nodes| nodes.add_data(data, shape)),
            Source::Stack(parts) => builder.stack(parts),
        }
    }
}

macro_rules! conversions {
    ($([$($generics:tt)*] $type:ty: |$value:ident| $body:expr;)*) => {$(
        impl<'m, $($generics)*> From<$type> for Operand<'m> {
            fn from($value: $type) -> Self {
                $body
            }
        }
    )*};
}

conversions! {
    [] Expr<'m>: |expr| Self(Source::Expr(expr));
    [] &Expr<'m>: |expr| (*expr).into();
    [] &[Expr<'m>]: |parts| parts.to_vec().into();
    [] &Vec<Expr<'m>>: |parts| parts.clone().into();
    [] Vec<Expr<'m>>: |parts| Self(Source::Stack(parts));
    [const N: usize] [Expr<'m>; N]: |parts| parts.to_vec().into();
    [T: Number] Vec<T>: |values| Self::vector(values.into_iter().map(T::to_f64).collect::<Vec<_>>());
    [T: Number] &[T]: |values| Self::vector(values.iter().map(|v| v.to_f64()).collect::<Vec<_>>());
    [T: Number] &Vec<T>: |values| values.as_slice().into();
    [T: Number, const N: usize] [T; N]: |values| values.as_slice().into();
    [T: Number, const N: usize] &[T; N]: |values| values.as_slice().into();
    [T: Number, const K: usize] &[[T; K]]: |rows| {
        Mat::from_fn(rows.len(), K, |row, column| rows[row][column].to_f64()).into()
    };
    [T: Number, const K: usize] &Vec<[T; K]>: |rows| rows.as_slice().into();
    [T: Number, const K: usize] Vec<[T; K]>: |rows| rows.as_slice().into();
    [T: Number, const K: usize, const N: usize] [[T; K]; N]: |rows| rows.as_slice().into();
    [T: Number, const K: usize, const N: usize] &[[T; K]; N]: |rows| rows.as_slice().into();
    [] Arc<[f64]>: |values| Self::vector(values);
    [] Arc<Vec<f64>>: |values| Self::vector(SharedVec(values));
    [] &Col<f64>: |column| column.iter().copied().collect::<Vec<_>>().into();
    [] Mat<f64>: |matrix| Arc::new(matrix).into();
    [] &Mat<f64>: |matrix| matrix.clone().into();
    [] MatRef<'_, f64>: |matrix| matrix.to_owned().into();
    [] Arc<Mat<f64>>: |matrix| {
        let shape = Shape::Matrix(matrix.nrows(), matrix.ncols());
        Self(Source::Data(Data::dense(matrix), shape))
    };
    [] SparseColMat<usize, f64>: |matrix| matrix.as_ref().into();
    [] &SparseColMat<usize, f64>: |matrix| matrix.as_ref().into();
    [] SparseColMatRef<'_, usize, f64>: |matrix| {
        let shape = Shape::Matrix(matrix.nrows(), matrix.ncols());
        Self(Source::Data(Data::sparse(SparseRows::new(matrix)), shape))
    };
}

struct SharedVec(Arc<Vec<f64>>);

impl AsRef<[f64]> for SharedVec {
    fn as_ref(&self) -> &[f64] {
        &self.0
    }
}
