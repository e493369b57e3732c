"""List prices in dollars, for a user who may not ask the Price List API.

The machines' are of Linux on demand in us-east-1, as AWS's Karpenter project recorded them from that API on the date
below (aws/karpenter-provider-aws at 031e72b, pkg/providers/pricing).
"""

PRICED_ON = "2026-01-19"
REGION = "us-east-1"

_FAMILIES = """
t2    micro=0.0116 small=0.023 medium=0.0464 large=0.0928 xlarge=0.1856 2xlarge=0.3712
t3    micro=0.0104 small=0.0208 medium=0.0416 large=0.0832 xlarge=0.1664 2xlarge=0.3328
t3a   micro=0.0094 small=0.0188 medium=0.0376 large=0.0752 xlarge=0.1504 2xlarge=0.3008
t4g   micro=0.0084 small=0.0168 medium=0.0336 large=0.0672 xlarge=0.1344 2xlarge=0.2688
c5    large=0.085 xlarge=0.17 2xlarge=0.34 4xlarge=0.68 9xlarge=1.53 12xlarge=2.04 18xlarge=3.06 24xlarge=4.08
c6a   large=0.0765 xlarge=0.153 2xlarge=0.306 4xlarge=0.612 8xlarge=1.224 16xlarge=2.448 32xlarge=4.896 48xlarge=7.344
c6i   large=0.085 xlarge=0.17 2xlarge=0.34 4xlarge=0.68 8xlarge=1.36 16xlarge=2.72 24xlarge=4.08 32xlarge=5.44
c7i   large=0.08925 xlarge=0.1785 2xlarge=0.357 4xlarge=0.714 8xlarge=1.428 16xlarge=2.856 48xlarge=8.568
c7g   large=0.0725 xlarge=0.145 2xlarge=0.29 4xlarge=0.58 8xlarge=1.16 16xlarge=2.32
m5    large=0.096 xlarge=0.192 2xlarge=0.384 4xlarge=0.768 8xlarge=1.536 12xlarge=2.304 16xlarge=3.072 24xlarge=4.608
m6a   large=0.0864 xlarge=0.1728 2xlarge=0.3456 4xlarge=0.6912 8xlarge=1.3824 16xlarge=2.7648 48xlarge=8.2944
m6i   large=0.096 xlarge=0.192 2xlarge=0.384 4xlarge=0.768 8xlarge=1.536 16xlarge=3.072 32xlarge=6.144
m7i   large=0.1008 xlarge=0.2016 2xlarge=0.4032 4xlarge=0.8064 8xlarge=1.6128 16xlarge=3.2256 48xlarge=9.6768
m7g   large=0.0816 xlarge=0.1632 2xlarge=0.3264 4xlarge=0.6528 8xlarge=1.3056 16xlarge=2.6112
r5    large=0.126 xlarge=0.252 2xlarge=0.504 4xlarge=1.008 8xlarge=2.016 12xlarge=3.024 16xlarge=4.032 24xlarge=6.048
r6a   large=0.1134 xlarge=0.2268 2xlarge=0.4536 4xlarge=0.9072 8xlarge=1.8144 16xlarge=3.6288 48xlarge=10.8864
r6i   large=0.126 xlarge=0.252 2xlarge=0.504 4xlarge=1.008 8xlarge=2.016 16xlarge=4.032 32xlarge=8.064
g4dn  xlarge=0.526 2xlarge=0.752 4xlarge=1.204 8xlarge=2.176 12xlarge=3.912 16xlarge=4.352 metal=7.824
g5    xlarge=1.006 2xlarge=1.212 4xlarge=1.624 8xlarge=2.448 12xlarge=5.672 16xlarge=4.096 24xlarge=8.144
g5    48xlarge=16.288
g6    xlarge=0.8048 2xlarge=0.9776 4xlarge=1.3232 8xlarge=2.0144 12xlarge=4.6016 16xlarge=3.3968 24xlarge=6.6752
g6    48xlarge=13.3504
g6e   xlarge=1.861 2xlarge=2.24208 4xlarge=3.00424 8xlarge=4.52856 12xlarge=10.49264 16xlarge=7.57719
g6e   24xlarge=15.06559 48xlarge=30.13118
p3    2xlarge=3.06 8xlarge=12.24 16xlarge=24.48
p4d   24xlarge=21.957642
p4de  24xlarge=27.44705
p5    4xlarge=6.88 48xlarge=55.04
p5en  48xlarge=63.296
p6-b200 48xlarge=113.9328
"""

ON_DEMAND = {
    f"{family}.{size}": float(price)
    for family, *sizes in map(str.split, _FAMILIES.strip().splitlines())
    for size, price in (each.split("=") for each in sizes)
}

# What comes with a machine. These are never asked for, and are us-east-1's in every region.
GIB_MONTH = {"gp3": 0.08, "gp2": 0.10, "io1": 0.125, "io2": 0.125, "standard": 0.05}
IOPS_MONTH = 0.065
ADDRESS_HOUR = 0.005
BURST_CPU_HOUR = 0.05
