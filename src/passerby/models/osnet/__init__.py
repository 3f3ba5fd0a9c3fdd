"""OSNet (Zhou et al., ICCV 2019), with its IBN and AIN variants."""
