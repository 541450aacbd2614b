function() {
  ini({
    lka <- log(1)
    lke <- log(0.1)
    lv <- log(30)
    eta_a ~ 0.3
    eta_e ~ 0.1
    eta_v ~ 0.1
    error_sd <- 0.7
  })
  model({
    ka <- exp(lka + eta_a)
    k <- exp(lke + eta_e)
    v <- exp(lv + eta_v)
    cp <- linCmt()
    cp ~ add(error_sd)
  })
}
