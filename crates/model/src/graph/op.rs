//! The operations that nodes perform.

/// What a node computes. Some are made only by the builder, and some only by the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The number with these bits.
    Constant(u64),
    /// A data array; see [`Nodes::data`](super::Nodes::data).
    Data(u32),
    /// The value of the variable with this number, whether unknown or observed.
    Variable(u32),
    /// A parameter's unconstrained coordinates.
    Free(u32),
    /// A parameter less its prior's location, over its prior's scale.
    Standard(u32),
    /// A function applied value by value. Each argument has the node's size, or size 1.
    Map(Map),
    /// A function of whole arrays that gives one number.
    Reduce(Reduce),
    /// The values of the first argument at the places in the second, which is data.
    Take,
    /// Adds each value of the first argument to the place in the second, which is data.
    AddAt,
    /// The node's size in values from this place on; from 0 it may just change the shape.
    Slice(u32),
    /// The arguments end to end.
    Concatenate,
    /// A function of whole arrays.
    Whole(Whole),

    /// Compiled: the program's input from this place on.
    Input(u32),
    /// Compiled: [`Take`](Self::Take) with this index list.
    Gather(u32),
    /// Compiled: [`AddAt`](Self::AddAt) with this index list.
    Scatter(u32),
    /// Compiled: the sum of the arguments, each put at its place.
    Assemble {
        /// The index list of the places, in increasing order.
        starts: u32,
        /// Whether the arguments fill the result without overlap.
        is_tiled: bool,
    },
    /// Compiled: this data matrix times the argument.
    Product(u32),
    /// Compiled: this data matrix's transpose times the argument.
    TransposedProduct(u32),
    /// Compiled: from an operation's arguments, result and the result's adjoint, the adjoints of
    /// its arguments end to end.
    Adjoint(Whole),
}

/// Functions applied value by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Map {
    /// `a + b`
    Add,
    /// `a - b`
    Subtract,
    /// `a·b`
    Multiply,
    /// `a / b`
    Divide,
    /// `a·b`, but 0 where `a` is 0 even if `b` is not finite.
    Weigh,
    /// `a·b + c`
    MultiplyAdd,
    /// `1 / a`
    Reciprocal,
    /// `√a`
    Sqrt,
    /// `e^a`
    Exp,
    /// `e^a - 1`
    ExpM1,
    /// `ln a`
    Ln,
    /// `ln(1 + a)`
    Ln1p,
    /// `ln(1 + a²)`, without overflow.
    Ln1pSquare,
    /// `|a|`
    Abs,
    /// `a^b`
    Power,
    /// 1 where `a < b`, otherwise 0.
    Less,
    /// 0 where `a ≤ b`, otherwise `-inf`.
    Require,
    /// `b` where `a` is not 0, otherwise `c`.
    Select,
    /// The larger of `a` and `b`, with no derivative: a shift that cancels.
    Shift,
    /// `ln(e^a + e^b)`. Once compiled, a third argument is their [`MinorShare`](Self::MinorShare).
    LogAddExp,
    /// `e^a / (e^a + e^b)`. Once compiled, it has the same third argument.
    Share,
    /// The smaller of the two shares, with no derivative: the one `exp` that they all need.
    MinorShare,
    /// `ln Γ(a)` less Stirling's approximation, for positive `a`.
    StirlingError,
    /// Its derivative.
    StirlingSlope,
    /// A function that is computed one lane at a time.
    Special(Special),
}

/// Functions that have no SIMD form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Special {
    /// `sin a`
    Sin,
    /// `cos a`
    Cos,
    /// `atan a`
    Atan,
    /// `ln |Γ(a)|`
    LnGamma,
    /// Its derivative.
    Digamma,
    /// The standard normal distribution function `Φ`.
    Phi,
    /// `ln Φ(a)`
    LnPhi,
    /// Its derivative.
    LnPhiSlope,
}

/// Functions of whole arrays, all of one size, that give one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduce {
    /// `Σ a`
    Sum,
    /// `Σ a·b`
    Dot,
    /// `Σ ln a`
    SumLn,
    /// The sum of a compiled [`Map::LogAddExp`].
    SumLogAddExp,
    /// The largest value, with no derivative.
    Shift,
}

/// Functions of whole arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Whole {
    /// The product of two matrices.
    MatrixProduct {
        /// The rows of the result.
        rows: u32,
        /// Whether each factor is stored transposed.
        transposed: [bool; 2],
        /// The length of the sums.
        inner: u32,
    },
    /// The lower Cholesky factor, from the lower triangle.
    Cholesky,
    /// `L⁻¹·B` or `L⁻ᵀ·B`, from the lower triangle of `L`.
    Solve {
        /// Whether `L` is transposed.
        transposed: bool,
    },
    /// `x[t] = input[t] + Σ coefficient_k[t]·x[t - k]`, from the input and the coefficients.
    Recurrence,
    /// From initial and transition probabilities and each state's log emissions, the log
    /// likelihood, followed by its derivatives in all of them and by scratch space.
    HiddenMarkov,
    /// [`Ordered`](crate::transform::Ordered) values, followed by the log Jacobian.
    Ordered,
    /// Likewise for [`Simplex`](crate::transform::Simplex) blocks of this size.
    Simplex(u32),
    /// Likewise for a [`CholeskyFactor`](crate::transform::CholeskyFactor).
    CholeskyFactor,
    /// Likewise for a [`CorrelationFactor`](crate::transform::CorrelationFactor).
    CorrelationFactor,
    /// Compiled: a hierarchy's standardised values from its adaptive coordinates, followed by the
    /// log Jacobian and by scratch space.
    Hierarchy,
    /// The user's [`Operation`](crate::builder::Operation) with this number.
    Custom(u32),
}
