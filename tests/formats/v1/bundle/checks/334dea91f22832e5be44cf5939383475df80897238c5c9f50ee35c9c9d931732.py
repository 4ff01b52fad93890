def says_so(trial):
    return "no refund" in trial.reply
