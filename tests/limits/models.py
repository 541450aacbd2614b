"""Large models: real ones that must work, and costly ones that must be refused."""

from tests.support import table

OBSERVE = "param s = 1 positive\nobserve DV ~ Normal({}, sd=s)\n"
PLAIN = OBSERVE.format(0)
DOSED = table("ID,TIME,AMT,DV\n1,0,1,.\n1,1,.,1\n1,4,.,1")


def lines(template, count, start=0):
    return "".join(template.format(k=k, before=k - 1) + "\n" for k in range(start, count))


def total(template, count):
    """In brackets of ten, to stay shallow."""
    terms = [template.format(k=k) for k in range(count)]
    while len(terms) > 1:
        terms = [f"({'+'.join(terms[k : k + 10])})" for k in range(0, len(terms), 10)]
    return terms[0]


def latents(count):
    return lines("latent e{k} ~ Normal(var=0.01)", count) + f"e = {total('e{k}', count)}\n"


def chain(step, length):
    return latents(60) + "v0 = e * x\n" + lines(f"v{{k}}={step}", length + 1, 1) + f"x' = -x * v{length}\n" + PLAIN


def network(widths, calls):
    code = latents(60) + f"network f({widths})\nv0 = x\n" + lines("v{k} = f(v{before}, e)", calls + 1, 1)
    return code + f"x' = -x * logistic(v{calls})\n" + PLAIN


def levels(count):
    return f"Categorical(logits=[{','.join('0' * count)}])"


# By the words of the refusal. Each is just past its limit, or far past it within the limits on text.
REFUSED = {
    "100,001 characters": "#" * 100_001,
    "100 operations deep": "a = t" + "+1" * 101,
    "terms in its expressions": "a = " + total("t^t", 2300) + "\n" + PLAIN,
    "1,049,602 terms": "covariate c[1024]\nnetwork f(1024 -> 1 -> 1024)\n"
    + ",".join(f"a{k}" for k in range(1024))
    + " = f(c)\n"
    + PLAIN,
    "301 parameters": lines("param p{k} = 1", 300) + PLAIN,
    "101 states": lines("x{k}' = 1", 101) + PLAIN,
    "61 latents": latents(61) + PLAIN,
    "21 clusters": f"latent group ~ {levels(21)}\n" + PLAIN,
    "4,096 covariates": lines("covariate c{k}x[1024]", 4) + "covariate WT\n" + PLAIN,
    "200 characters": f"covariate {'c' * 201}[2]\n" + PLAIN,
    "201 responses": lines("observe DV ~ Normal(0, sd=1) when TIME == {k}", 201),
    "101 levels": f"observe DV ~ {levels(101)}",
    "limit of 500": f"x' = {total('(t > {k})', 501)}\n" + PLAIN,
    "50,001 weights": "network f(98 -> 500 -> 1)\n" + PLAIN,
    "9 layers": f"network f({' -> '.join('1' * 11)})\n" + PLAIN,
    "1 to 1024": "network f(1 -> 1025 -> 1)\n" + PLAIN,
    "over 100 times": network("2 -> 1", 101),
}
COSTLY = {
    "wide networks": network("2 -> 1024 -> 40 -> 1", 100),
    "long chain": chain("sin(3+3*sin(3+3*sin(3+3*v{before})))", 2200),
    "conditions on long chains": chain("v{before}+(t>v{before})", 1000),
    "kinds of response": latents(60) + "".join(f"observe DV ~ {levels(k + 2)} when TIME == {k}\n" for k in range(30)),
}
