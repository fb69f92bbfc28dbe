# For sweeps such as callbacks=none,mixup
{}
