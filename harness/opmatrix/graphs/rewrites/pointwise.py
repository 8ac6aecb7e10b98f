"""The operators that work on each element alone."""

ELEMENTWISE = frozenset(
    {"Add", "Sub", "Mul", "Div", "Pow", "Mod", "Max", "Min", "Sum", "Mean", "PRelu", "Where"}
    | {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "And", "Or", "Xor", "Not"}
    | {"Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Reciprocal", "Sqrt", "Exp", "Log", "Erf"}
    | {"Sin", "Cos", "Tan", "Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Softplus", "Softsign"}
    | {"Relu", "LeakyRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Clip", "Cast"}
)
