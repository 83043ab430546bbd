package provider

func (p *Provider) addTermination() {}
