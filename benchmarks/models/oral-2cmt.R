function() {
  ini({
    lcl <- log(5)
    lv <- log(90)
    lq <- log(5)
    lvp <- log(70)
    lka <- log(1.2)
    eta_cl ~ 0.1
    eta_v ~ 0.1
    eta_q ~ 0.1
    eta_vp ~ 0.1
    eta_ka ~ 0.1
    prop_sd <- 0.3
  })
  model({
    cl <- exp(lcl + eta_cl)
    v <- exp(lv + eta_v)
    q <- exp(lq + eta_q)
    vp <- exp(lvp + eta_vp)
    ka <- exp(lka + eta_ka)
    cp <- linCmt()
    cp ~ prop(prop_sd)
  })
}
