function() {
  ini({
    lvm <- log(1100)
    lkm <- log(400)
    lv <- log(90)
    lka <- log(1.2)
    eta_vm ~ 0.1
    eta_km ~ 0.1
    eta_v ~ 0.1
    eta_ka ~ 0.1
    prop_sd <- 0.3
  })
  model({
    vm <- exp(lvm + eta_vm)
    km <- exp(lkm + eta_km)
    v <- exp(lv + eta_v)
    ka <- exp(lka + eta_ka)
    d/dt(depot) <- -ka * depot
    d/dt(central) <- ka * depot - vm * central / (km * v + central)
    cp <- central / v
    cp ~ prop(prop_sd)
  })
}
