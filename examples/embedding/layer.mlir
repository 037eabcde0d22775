// relu(weights @ x)
func.func @main(%weights: tensor<2x3xf32>, %x: tensor<3xf32>) -> tensor<2xf32> {
  %product = stablehlo.dot_general %weights, %x, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<2xf32>
  %y = stablehlo.maximum %product, %zero : tensor<2xf32>
  return %y : tensor<2xf32>
}
