// A Gaussian or binomial regression with one correlated group term, under Tercet's default priors.
data {
  int N, P, K, G;
  int<lower=0, upper=1> is_gaussian;
  matrix[N, P] X;
  matrix[N, K] Z;
  array[N] int group, successes, trials;
  vector[N] y;
  vector[2] intercept_prior;
  vector[P] b_scale;
  vector[K] sd_scale;
  real sigma_scale;
}
transformed data {
  row_vector[P] means = rep_row_vector(1.0 / N, N) * X;
  matrix[N, P] centred = X - rep_matrix(means, N);
}
parameters {
  real level;
  vector[P] b;
  real<lower=0> sigma;
  vector<lower=0>[K] spread;
  cholesky_factor_corr[K] L;
  matrix[K, G] z;
}
transformed parameters {
  matrix[G, K] effects = (diag_pre_multiply(spread, L) * z)';
}
model {
  vector[N] eta = level + centred * b + rows_dot_product(effects[group], Z);
  level ~ normal(intercept_prior[1], intercept_prior[2]);
  b ~ normal(0, b_scale);
  sigma ~ normal(0, sigma_scale);
  spread ~ normal(0, sd_scale);
  L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  if (is_gaussian) y ~ normal(eta, sigma);
  else successes ~ binomial_logit(trials, eta);
}
generated quantities {
  real intercept = level - means * b;
  real cor = L[K, 1];
}
