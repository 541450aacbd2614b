function() {
  ini({
    lktr <- log(1)
    lcl <- log(0.1)
    lv <- log(10)
    lec50 <- log(1)
    lkout <- log(0.05)
    le0 <- log(100)
    eta_ktr ~ 0.5
    eta_cl ~ 0.1
    eta_v ~ 0.1
    eta_ec50 ~ 0.1
    eta_kout ~ 0.1
    eta_e0 ~ 0.1
    prop_sd <- 0.1
    add_sd <- 0.5
    pca_sd <- 5
  })
  model({
    ktr <- exp(lktr + eta_ktr)
    cl <- exp(lcl + eta_cl) * (WT / 70)^0.75
    v <- exp(lv + eta_v) * WT / 70
    ec50 <- exp(lec50 + eta_ec50)
    kout <- exp(lkout + eta_kout)
    e0 <- exp(le0 + eta_e0)
    d/dt(depot) <- -ktr * depot
    d/dt(gut) <- ktr * depot - ktr * gut
    cp <- central / v
    d/dt(central) <- ktr * gut - cl * cp
    d/dt(effect) <- kout * e0 * (1 - cp / (ec50 + cp)) - kout * effect
    effect(0) <- e0
    pca <- effect
    cp ~ add(add_sd) + prop(prop_sd)
    pca ~ add(pca_sd)
  })
}
